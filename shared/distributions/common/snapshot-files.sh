# shellcheck shell=sh disable=SC2034
# Where snapshots go, and how many stay. Paths are the node's, unless they start with $HOST.
umask 077
SNAPSHOTS=/var/lib/fleetroll/snapshots
UNFINISHED=$SNAPSHOTS/.unfinished
KEPT=5
SPARE_KIB=102400
OR_DO_WITHOUT="back it up yourself and set kubernetes.snapshot: false."

last_line() { printf '%s\n' "$1" | tail -n 1; }

# need_room FOLDER FILE...: needs room for twice those files and some more, since the datastore may share the disk.
need_room() {
  folder=$1
  shift
  needed=$SPARE_KIB
  for file; do
    if [ -f "$file" ]; then needed=$((needed + $(stat -Lc %s "$file") / 512)); fi
  done
  existing=$(reach "$folder")
  while [ ! -d "$existing" ]; do existing=${existing%/*}; done
  free=$(($(stat -fc '%a * %S / 1024' "$existing")))
  [ "$free" -ge "$needed" ] ||
    refuse "A snapshot needs $((needed / 1024)) MiB in $folder, which has $((free / 1024)) MiB free. Make room there."
}

# begin_snapshot FILE...: makes $work, the pod's path to $UNFINISHED, and clears what a killed run left there.
begin_snapshot() {
  store=$(reach "$SNAPSHOTS")
  work=$store/${UNFINISHED##*/}
  rm -rf "$work"
  need_room "$SNAPSHOTS" "$@"
  # The folder above is shared with the other steps.
  if ! { (umask 022 && mkdir -p "${store%/*}") && mkdir -p "$work" && chmod 700 "$store"; }; then
    refuse "$SNAPSHOTS cannot be written. Make it a writable folder, or a link to one."
  fi
  trap 'rm -rf "$work"' EXIT
}

# surplus NEWEST: of the names read, oldest first, those to delete. NEWEST stays, whatever the clock said.
surplus() { grep -vxF -- "$1" | head -n "-$((KEPT - 1))"; }

# keep_snapshot KIND ENDING: gives $work/snapshot, which has been verified, its real name.
keep_snapshot() {
  while name=$1-$(date -u +%Y%m%dT%H%M%SZ)-before-$KUBERNETES_VERSION$2 && [ -e "$store/$name" ]; do sleep 0.2; done
  find "$work" -exec sync {} +
  mv "$work/snapshot" "$store/$name"
  sync "$store"
  for old in $(names_in "$store" | grep -xE "$1-[0-9]{8}T[0-9]{6}Z-before-v[0-9]+(\.[0-9]+){2}(-[a-z]+\.?[0-9]+)?(\+k3s[0-9]+)?$2" | surplus "$name"); do
    log "Deleting $old, to keep $KEPT."
    # A folder cannot be deleted in one step, but it can be moved in one.
    mv "$store/$old" "$work/"
  done
  rm -rf "$work"
  report_snapshot "$SNAPSHOTS/$name"
}

names_in() { (cd "$1" && printf '%s\n' *); }

report_snapshot() {
  log "snapshot: $1" >/dev/termination-log || true
  log "snapshot: $1"
}

# has_etcd_digest COMMAND...: whether it prints an etcd database followed by that database's SHA-256.
has_etcd_digest() {
  [ "$("$@" | head -c 20 | tail -c 4 | hex)" = edda0ced ] &&
    [ "$("$@" | head -c -32 | sha256sum | cut -d ' ' -f 1)" = "$("$@" | tail -c 32 | hex)" ]
}

hex() { od -An -v -tx1 | tr -d ' \n'; }
