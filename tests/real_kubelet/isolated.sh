#!/bin/sh
# Runs a command in a new network namespace, which has no way out.
# A kubelet refuses a loopback address, so `lo` gets a documentation address as well.
set -eu

[ "$(id -u)" = 0 ] || as_its_root=--map-root-user
exec unshare --net ${as_its_root:-} sh -euc '
    ip link set lo up
    ip address add 192.0.2.10/32 dev lo
    exec "$@"' isolated "$@"
