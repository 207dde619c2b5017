#!/bin/sh
# namespaces.sh FOLDER PROGRAMS FIRST_ID: creates the namespaces that the whole cluster lives in.
#
# The host's root only makes the mounts. The script then becomes FIRST_ID, and waits for its caller
# to write the id maps. When it ends, so does every process of the cluster.
set -eu

case ${STAGE:-host} in
host)
    STAGE=mounts exec unshare --mount --net sh "$0" "$@"
    ;;
mounts)
    mount --bind "$1" /mnt
    mount --bind -o ro "$2" /mnt/kubernetes
    for cgroup in $(findmnt -rno TARGET -t cgroup,cgroup2); do
        mount -o remount,bind,ro "$cgroup" # In this mount namespace only.
    done
    cd /mnt
    STAGE=user exec setpriv --reuid="$3" --regid="$3" --clear-groups --no-new-privs --pdeathsig=KILL \
        unshare --user --keep-caps sh /mnt/scripts/namespaces.sh
    ;;
user)
    echo "waiting for the id maps"
    until grep -q . /proc/self/uid_map; do sleep 0.1; done
    STAGE=init exec setpriv --pdeathsig=KILL \
        unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc bash "$0"
    ;;
init)
    ip link set lo up
    ip link add br0 type bridge
    ip address add 192.0.2.1/26 dev br0
    ip link set br0 up
    echo "the namespaces are ready"
    while :; do # As PID 1, it reaps orphans.
        sleep 3600 &
        wait
    done
    ;;
esac
