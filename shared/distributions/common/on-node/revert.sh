# shellcheck shell=dash disable=SC2154
# The revert. Its record comes first, and every later tick that finds the record repeats the rest.
HERE=$STATE/revert
RESTORE=fleetroll-restore.service
RESTORE_TRIES=3

# The unit's next command removes the timer and the folder.
disarm() {
  log "$*"
  rm -f "$HERE/settings"
  sync "$HERE"
  exit 0
}

mark() { true >"$HERE/$1" && sync "$HERE"; }

hide_credentials() {
  sed -E 's,://[^ ]*@,://***@,g
    s/K10[0-9a-f]+::[^ "]+|eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_.-]+/***/g
    s/(^|[^a-z0-9.])[a-z0-9]{6}\.[a-z0-9]{16}($|[^a-z0-9.])/\1***\2/g
    s/(Bearer|Basic) [^ "]+/\1 ***/g
    s/(--[a-z0-9-]*(token|password|secret|key)) [^ -][^ ]*/\1 ***/g
    s/((token|password|passwd|secret|(access|secret)[-_]?key|signature)[\\"]*(=|": ?|:)[\\"]*)[^ "&\\]+/\1***/Ig'
}

record_revert() {
  {
    log "$RUN"
    on_host journalctl -q --no-pager -o cat -n 20 -u "$UNIT" | tail -n 20 | tr -d '\000-\010\013-\037' |
      hide_credentials | cut -c 1-500
  } >"$HERE/record"
  settle "$HERE/record" "$STATE/reverted"
}

stop_everything() {
  local killall
  limited 600 systemctl stop "$UNIT"
  killall=$(PATH=${PROGRAM%/*}:$PATH command -v "$DISTRIBUTION-killall.sh") || return 0
  limited 600 "$killall" >/dev/null 2>&1 || true
}

# After a power cut the service has started by itself, and may have made a new folder. Only the first is kept aside.
restore_sqlite() {
  local db="$DATA/server/db"
  if [ ! -e "$HERE/room-made" ]; then
    rm -rf "$db.before-revert"
    mark room-made
  fi
  rm -rf "$db.fleetroll" || return
  mkdir "$db.fleetroll" && cp "$SNAPSHOT"/state.db* "$db.fleetroll/" && sync "$db.fleetroll"/* || return
  cp "$SNAPSHOT/token" "$db.token" && settle "$db.token" "$DATA/server/token" || return
  if [ -e "$db" ] && [ ! -e "$db.before-revert" ]; then mv "$db" "$db.before-revert" || return; fi
  rm -rf "$db" && settle "$db.fleetroll" "$db"
}

# A unit of its own gives the reset the service's flags and variables, read as systemd reads them.
restore_etcd() {
  local status=0
  # The program refuses a second reset while this file is there.
  rm -f "$DATA/server/db/reset-flag"
  cp "$HERE/restore.service" "/run/systemd/system/$RESTORE" && on_host systemctl daemon-reload || return
  # Some releases end a reset that has worked with an error.
  limited 1900 systemctl restart "$RESTORE" ||
    on_host journalctl -q --no-pager -o cat -n 50 -u "$RESTORE" | grep -q 'restart without --cluster-reset flag now' ||
    status=1
  on_host systemctl reset-failed "$RESTORE" 2>/dev/null || true
  rm -f "/run/systemd/system/$RESTORE"
  stop_everything
  return "$status"
}

# If the snapshot cannot be restored, the old program on the newer data is the best that is left.
restore_snapshot() {
  local kind=etcd
  if [ -d "$SNAPSHOT" ]; then kind=sqlite; fi
  if ! "restore_$kind"; then
    log failed >>"$HERE/restore-failures"
    [ "$(grep -c . "$HERE/restore-failures")" -ge "$RESTORE_TRIES" ] || exit 1
    { grep -v '^fleetroll: ' "$STATE/reverted"; log "fleetroll: $SNAPSHOT could not be restored, so $OLD runs on the newer data."; } >"$HERE/record"
    settle "$HERE/record" "$STATE/reverted"
  fi
  mark restored
}

finish_revert() {
  # A release that is built again under the same version must be fetched again.
  rm -rf "$STATE/cache/$TARGET"
  if [ -n "$SNAPSHOT" ] && [ ! -e "$HERE/restored" ]; then stop_everything; fi
  CHECKED=true sh "$SAVED/put-back.sh" "$ONLY" </dev/null
  if [ -n "$SNAPSHOT" ] && [ ! -e "$HERE/restored" ]; then restore_snapshot; fi
  restart_service
  disarm "The node has gone back to $OLD."
}

revert() {
  if [ "$(cat "$SAVED/version")" != "$OLD" ] || ! saved_is_intact; then
    disarm "$* But the copy in $SAVED is damaged, so the node stays as it is."
  fi
  log "$* Going back to $OLD."
  rm -f "$HERE/reserve"
  record_revert
  finish_revert
}
