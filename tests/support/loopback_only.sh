#!/bin/sh
# Runs a command where the only network is a loopback of its own. Linux; needs unshare and ip.
set -eu
[ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }

if [ "$(id -u)" = 0 ]; then
    exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
# Only a namespace's root may bring its loopback up; the command then runs as the caller again.
exec unshare --map-root-user --net sh -c '
    PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec unshare "$@"
' sh --map-user="$(id -u)" --map-group="$(id -g)" -- "$@"
