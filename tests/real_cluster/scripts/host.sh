#!/bin/bash
# host.sh NAME IP: boots a host with containerd, and a loop that stands in for systemd's kubelet unit.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/refuse.sh"
name=$1 ip=$2 folder=/mnt/hosts/$1

if [ "${3:-}" != unshared ]; then
    mkdir -p "$folder"/{etc/{kubernetes/manifests,cni/net.d,containerd},lib,log}
    setsid unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
        bash "$0" "$name" "$ip" unshared >"$folder/log/boot.log" 2>&1 </dev/null &
    echo $! >"$folder/pid"
    until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.1; done
    exec ip link add "v-$name" master br0 up type veth peer name eth0 netns $!
fi

hostname "$name"
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip link set lo up
ip address add "$ip/26" dev eth0
ip link set eth0 up
ip route add 192.0.2.128/25 dev eth0  # Without a route, connecting to a Service fails before the DNAT.
echo 1 >/proc/sys/net/ipv4/ip_forward # Of this network namespace.

cp -a --no-preserve=ownership /etc/{passwd,group,nsswitch.conf,ld.so.cache,alternatives,protocols} "$folder/etc/"
cp -L /etc/os-release "$folder/etc/"
: >"$folder/etc/resolv.conf"
echo "127.0.0.1 localhost" >"$folder/etc/hosts"
echo "$name" | md5sum | cut -c-32 >"$folder/etc/machine-id"
mount --bind "$folder/etc" /etc
mount --bind "$folder/lib" /var/lib
mount --bind "$folder/log" /var/log
for empty in /run /opt /tmp; do mount -t tmpfs tmpfs "$empty"; done
mount --make-rshared /

cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
 "subnet": "192.0.2.$((64 + ${ip##*.} % 4 * 16))/28", "routes": [{"dst": "192.0.2.0/24"}]}}]}
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd.snapshotter = "overlayfs"
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "/etc/cni/net.d"
END
containerd >>/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
for image in /mnt/images/*.tar; do ctr -n k8s.io images import "$image"; done
echo "the host has booted"

while :; do # With the flags of kubeadm's drop-in for systemd.
    if [ -e /var/lib/kubelet/config.yaml ] && [ -e /var/lib/kubelet/kubeadm-flags.env ]; then
        # shellcheck source=/dev/null
        . /var/lib/kubelet/kubeadm-flags.env
        # shellcheck disable=SC2086
        kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
            --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
            --node-ip="$ip" --v=2 $KUBELET_KUBEADM_ARGS >>/var/log/kubelet.log 2>&1 &
        echo $! >/run/kubelet.pid
        wait $! || true
        echo "the kubelet exited"
    fi
    sleep 2
done
