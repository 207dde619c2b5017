#!/bin/bash
# build-images.sh WORK BASE_CACHE OUTPUT SOURCE:TAG:BASE_USER...
# Builds a pause image, and the approver's image from each SOURCE with its own Containerfile.
# Nothing is pulled from a registry: the base is made with debootstrap.
set -euo pipefail
work=$1 cache=$2 output=$3
shift 3
export BUILDAH_ISOLATION=chroot TMPDIR=$work
store=(--root "$work/store" --runroot "$work/run" --storage-driver vfs)
b() { buildah "${store[@]}" "$@"; }
save() { b push -q "$1" "docker-archive:$output/$2.tar:$1"; }

gcc -Os -static -s -xc - -o "$work/pause" <<'END'
#include <signal.h>
#include <unistd.h>
static void quit(int number) { _exit(0); }
int main(void) { signal(SIGTERM, quit); signal(SIGCHLD, SIG_IGN); for (;;) pause(); }
END
container=$(b from scratch)
b copy -q "$container" "$work/pause" /pause
b config --entrypoint '["/pause"]' --user 65535:65535 "$container"
b commit -q --rm "$container" localhost/pause:1
save localhost/pause:1 pause

if [ ! -e "$cache" ]; then
    unshare --mount debootstrap --variant=minbase --include=python3,python3-venv,python-is-python3 bookworm "$work/base" >/dev/null
    rm -rf "$work"/base/{var/cache/apt/*,var/lib/apt/lists/*,usr/share/{doc,man,locale},dev/*}
    find "$work/base" -name '*.pyc' -delete # As python:3.11-slim does.
    tar -C "$work/base" -cf "$cache.new" .
    mv "$cache.new" "$cache"
fi
base=$(b from scratch)
b add -q "$base" "$cache" /
printf '[global]\nno-index = true\nfind-links = /wheels\n' >"$work/pip.conf"

for image in "$@"; do
    IFS=: read -r source tag user <<<"$image"
    b config --env PATH=/usr/local/bin:/usr/bin:/bin --user "$user" "$base"
    b commit -q "$base" "localhost/base:$tag"
    for lock in build runtime; do
        pip download -qq --require-hashes --python-version 3.11 --only-binary :all: \
            -r "$source/requirements/$lock.txt" -d "$work/wheels"
    done
    chmod -R a+rX "$work/wheels"
    unshare --net buildah "${store[@]}" bud -q --build-arg "BASE=localhost/base:$tag" \
        -v "$work/wheels:/wheels:ro" -v "$work/pip.conf:/etc/pip.conf:ro" \
        -t "localhost/machine-approver:$tag" -f "$source/Containerfile" "$source"
    save "localhost/machine-approver:$tag" "approver-$tag"
done
chmod a+r "$output"/*.tar
