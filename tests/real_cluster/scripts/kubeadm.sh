#!/bin/sh
# kubeadm.sh ARGUMENT...: kubeadm, on a host.
set -eu
# shellcheck source=/dev/null
. "$(dirname "$0")/refuse.sh"
exec kubeadm "$@"
