# shellcheck shell=sh
# Every script that starts a kubelet, kubeadm, containerd or kube-proxy sources this first.

# A user id proves nothing inside a user namespace. Owning the kernel's settings does.
if [ ! -e /proc/sys/kernel/panic ] || [ -O /proc/sys/kernel/panic ] || [ -w /proc/sys/kernel/panic ]; then
    echo "refusing to run a kubelet as the host's root: it would rewrite the kernel's settings" >&2
    exit 1
fi
if [ -n "$(ip route show default)" ] || ip -oneline -4 address | grep -qv -e ' 127.0.0.1/' -e ' 192.0.2.'; then
    echo "refusing to run a kubelet in a network with a way out" >&2
    exit 1
fi
