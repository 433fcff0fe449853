# shellcheck shell=dash
# What a script starts with that runs on the node itself, under dash, bash or busybox.
set -eu
umask 077
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin LC_ALL=C
HOST=
STATE=/var/lib/fleetroll
SAVED=$STATE/saved

log() { printf '%s\n' "$*"; }
host_has() { command -v "$1" >/dev/null; }

# No program may hang for good, or keep the lock after the script has ended.
limited() { if host_has timeout; then timeout "$@"; else shift && "$@"; fi 9>&-; }
on_host() { limited 120 "$@"; }

# settle FROM TO
settle() {
  sync "$1"
  mv -f "$1" "$2"
  sync "${2%/*}"
}

saved_is_intact() { (cd "$SAVED" && sha256sum -c sums >/dev/null); }
