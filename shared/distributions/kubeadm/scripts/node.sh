# shellcheck shell=busybox
# What all of kubeadm's steps share: their values, the lock, and the record. Paths are the node's, so $HOST goes before them.
V=$KUBERNETES_VERSION
case $V in *[!a-z0-9.-]*) V= ;; esac
log "$V" | grep -Eq '^v1\.[0-9]+\.[0-9]+(-(alpha|beta|rc)\.[0-9]+)?$' ||
  refuse "kubeadm has no such version. Write one like v1.34.3."
minor_of() { log "$1" | cut -d. -f2; }
MINOR=$(minor_of "$V")

warn() { log "warning: $*"; }
hide_logins() { sed 's,://[^ ]*@,://,g'; }

# Prints a number by which the versions in two texts can be compared.
rank() {
  log "$1" | sed 's/^[^0-9]*//; s/-alpha/.-1/; s/-beta/.-2/; s/-rc/.-3/' |
    awk -F. '{ pre = $4 ~ /^-/; printf "1%03d%03d%d%03d\n", $2, $3, pre ? -$4 : 9, pre ? $5 : 0 }'
}
is_newer() { [ -n "$1" ] && [ "$(rank "$1")" -gt "$(rank "$2")" ]; }

# Runs one of the node's programs, and keeps what it says for `reason`.
try() { (set -o pipefail; on_host "$@" </dev/null 2>&1 | tee /tmp/said); }
reason() {
  {
    grep -m1 -E '\[ERROR|^E: ' /tmp/said ||
      # A preflight check that cannot even start has its cause under this heading, and no label.
      sed -n '/Some fatal errors occurred:$/{n;p;}' /tmp/said | grep . ||
      grep -iE 'error|fatal' /tmp/said | grep -v 'stack trace' || tail -n1 /tmp/said
  } | tail -n1 | sed 's/^[[:space:]]*//' | hide_logins | cut -c1-400
}

# Nothing ever sees half a file: it is written beside its place, and then renamed.
beside() { log "${1%/*}/.${1##*/}.fleetroll"; }
settle() {
  sync "$HOST$(beside "$1")"
  mv -f "$HOST$(beside "$1")" "$HOST$1"
  sync "$HOST${1%/*}"
}

need_room() {
  local free
  free=$(stat -f -c '%a %S' "$HOST$1" | awk '{ printf "%.0f", $1 * $2 / 1048576 }')
  [ "$free" -ge "$2" ] || refuse "$1 has $free MiB free, and the upgrade needs $2. Make room there."
}

record() {
  printf '{"format":1,"fleetroll":"%s","kubeadm":"%s","step":"%s","finished":%s,"at":"%s"}\n' \
    "$(log "$FLEETROLL_VERSION" | tr -cd 'A-Za-z0-9.+-')" "$(version_of kubeadm)" "$1" "$2" \
    "$(date -u +%Y-%m-%dT%H:%M:%SZ)" >"$HOST$(beside "$RECORD")"
  settle "$RECORD"
}

host_has flock || refuse "The node has no flock. Install util-linux."
STATE=$(real "$(real /var/lib)/fleetroll")
CACHE=$STATE/cache/$V
RECORD=$STATE/last-change.json
KUBERNETES=$(real /etc/kubernetes)
MANIFESTS=$(real "$KUBERNETES/manifests")
mkdir -p "$HOST$STATE/cache" || refuse "$STATE cannot be written. Make it writable."

# Children inherit the lock, so it is held until the last of them has ended.
exec 9>"$HOST$STATE/kubeadm.lock"
on_host flock -n 9 || { log "Waiting for another upgrade on this node to end."; on_host flock 9; }

if [ -e "$HOST$RECORD" ] && grep -Eq '"format": *([2-9]|1[0-9])' "$HOST$RECORD"; then
  refuse "A newer fleetroll wrote $RECORD. Upgrade fleetroll."
fi
