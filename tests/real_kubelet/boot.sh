#!/bin/sh
# Runs containerd and a kubelet, whose files are beside this one, in namespaces of their own.
set -eu

refuse() {
    echo "refusing to run a kubelet $1" >&2
    exit 1
}

# A user id proves nothing inside a user namespace. Owning the kernel's settings does.
if [ ! -e /proc/sys/kernel/panic ] || [ -O /proc/sys/kernel/panic ] || [ -w /proc/sys/kernel/panic ]; then
    refuse "as the host's root: it would rewrite the kernel's settings"
fi
[ "$(ip -oneline link show up | cut -d: -f2)" = " lo" ] || refuse "in a network with a way out"

if [ "${1:-}" != unshared ]; then
    exec unshare -Urmpuf --kill-child --mount-proc sh "$0" unshared
fi

cd "$(dirname "$0")"
for folder in /run /var/lib /var/log /opt; do
    mount -t tmpfs tmpfs "$folder"
done

containerd --config containerd.toml >>containerd.log 2>&1 &
for _ in $(seq 300); do
    [ -S /run/containerd/containerd.sock ] || sleep 0.1
done

for _ in $(seq 20); do # As systemd would.
    xargs ./kubelet <kubelet.flags || echo "the kubelet exited"
    sleep 1
done
