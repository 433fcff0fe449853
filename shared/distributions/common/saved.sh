# shellcheck shell=busybox
# The one saved version, and the timer that puts it back. Paths are the node's, so $HOST goes before them.
SAVED=$STATE/saved
REVERT_STATE=$STATE/revert
UNITS=$(real /etc/systemd/system)
TIMER=fleetroll-revert.timer

has_systemd() { [ -d "$HOST/run/systemd/system" ] && host_has systemctl; }

# RKE2's kubelet reports a release candidate as the final release.
same_version() {
  [ -n "$1" ] && [ "$(printf '%s\n' "$1" "$2" | sed -E 's/-rc[0-9]+\+rke2/+rke2/' | uniq | wc -l)" -eq 1 ]
}

saved_version() { cat "$HOST$SAVED/version" 2>/dev/null || true; }
saved_is_intact() { [ -s "$HOST$SAVED/sums" ] && (cd "$HOST$SAVED" && sha256sum -cs sums 2>/dev/null); }

# A folder is replaced by two renames, and a kill may have come between them.
recover_saved() {
  if [ ! -e "$HOST$SAVED" ] && [ -e "$HOST$SAVED.old" ]; then mv "$HOST$SAVED.old" "$HOST$SAVED"; fi
  rm -rf "$HOST$SAVED.old" "$HOST$SAVED.new"
}

# To busybox's test, root can write anywhere.
is_writable() { touch "$HOST$1/.fleetroll" 2>/dev/null && rm "$HOST$1/.fleetroll"; }
has_room() { [ "$(($(stat -fc '%a * %S / 1048576' "$HOST$1")))" -ge "$2" ]; }

# The caller holds the lock, so no revert is running.
disarm() {
  [ -e "$HOST$REVERT_STATE" ] || [ -e "$HOST$UNITS/$TIMER" ] || [ -e "$HOST$UNITS/fleetroll-revert.service" ] || return 0
  rm -f "$HOST$REVERT_STATE/settings"
  on_host systemctl stop "$TIMER" fleetroll-revert.service 2>/dev/null || true
  rm -f "$HOST$UNITS/timers.target.wants/$TIMER" "$HOST$UNITS"/fleetroll-revert.*
  on_host systemctl daemon-reload || true
  rm -rf "$HOST$REVERT_STATE"
}
