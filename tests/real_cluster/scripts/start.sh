#!/bin/bash
# start.sh PROGRAM [FLAG...]: on a host, starts a part of the control plane, or kube-proxy.
# They run as plain processes, with the flags of kubeadm's static pods, because there are no images.
set -euo pipefail
# shellcheck source=/dev/null
. "$(dirname "$0")/refuse.sh"
program=$1 pki=/etc/kubernetes/pki/etcd
shift

case $program in
etcd)
    flags=(--data-dir=/var/lib/etcd --client-cert-auth --experimental-watch-progress-notify-interval=5s
        "--listen-client-urls=https://127.0.0.1:2379" "--advertise-client-urls=https://127.0.0.1:2379"
        "--cert-file=$pki/server.crt" "--key-file=$pki/server.key" "--trusted-ca-file=$pki/ca.crt")
    ;;
kube-proxy) # The zeros leave host-wide sysctls alone.
    flags=(--kubeconfig=/mnt/hosts/cp/etc/kubernetes/admin.conf --proxy-mode=iptables
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0)
    ;;
*)
    mapfile -t flags < <(sed -n 's/^    - \(--.*\)/\1/p' "/etc/kubernetes/static-pods/$program.yaml")
    ;;
esac
setsid "$program" "${flags[@]}" "$@" >>"/var/log/$program.log" 2>&1 </dev/null &
echo $! >"/run/$program.pid"
