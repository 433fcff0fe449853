# shellcheck shell=busybox
# Step: puts the old program in place, and restarts it. Pods outlive the service, and so does this one.
ACTIVE='' EXE=''
if [ -n "$UNIT" ]; then read_service; fi
$USES_SAVED || is_installed || is_cached || not_at_hand
note_restart
disarm
if $USES_SAVED; then
  put_back ''
elif ! is_installed; then
  unpack
  sync "$HOST$NEW"
  mv -f "$HOST$NEW" "$HOST$PROGRAM"
  sync "$HOST${PROGRAM%/*}"
fi
if host_has restorecon; then on_host restorecon "$PROGRAM" || true; fi
is_installed || refuse "$PROGRAM is not $V after it was put back. Install it by hand."
rm -rf "${HOST:?}$STATE/cache"
if [ -e "$HOST$RESTART_DUE" ]; then
  if [ -n "$UNIT" ]; then
    restart_service
  else
    # Its supervisor starts it again.
    for process in $(main_processes); do kill "${process##*/}" || true; done
  fi
  rm "$HOST$RESTART_DUE"
fi
log "$PROGRAM is $V."
