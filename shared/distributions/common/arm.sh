# shellcheck shell=busybox
# Arms the timer that reverts the node.
ON_NODE=/var/lib/fleetroll/revert
SNAPSHOT='' DATA=''

# A snapshot may have written the termination log, which would then be shown instead of this line.
not_armed() { true 2>/dev/null >/dev/termination-log || true; log "$*" >&2; exit 69; }

# Prints NAME='VALUE' for the timer's shell.
setting() { printf "%s='%s'\n" "$1" "$(log "$2" | sed "s/'/'\\\\''/g")"; }

# Ends the script if this run has been here before, and the upgrade has happened since.
begin_arming() {
  if [ "$(head -n 1 "$HOST$STATE/reverted" 2>/dev/null)" = "$FLEETROLL_RUN" ]; then
    log "The node has already gone back in this run."
    exit 0
  fi
  if [ "$FOUND" = "$KUBERNETES_VERSION" ] && grep -qsxF "$(setting RUN "$FLEETROLL_RUN")" "$HOST$REVERT_STATE/settings" &&
    on_host systemctl is-active --quiet "$TIMER"; then
    log "The timer is already armed."
    exit 0
  fi
  attempt forget_earlier_run
  [ -z "$PROBLEM" ] || not_armed "An earlier timer could not be removed: $PROBLEM"
}

forget_earlier_run() {
  disarm
  if [ -e "$HOST$STATE/reverted" ]; then rm "$HOST$STATE/reverted"; fi
}

# Ends the script unless a timer is wanted.
after_saving() {
  [ -z "$PROBLEM" ] || not_armed "$PROBLEM"
  [ "$REVERT_AFTER" -gt 0 ] || exit 0
  has_systemd || not_armed "The node does not run systemd, which the timer needs."
}

# Prints the kubelet's health endpoint, if it answers now. Reads settings, of which the last counts.
health_url() {
  local port url
  port=$(grep -v '^[[:space:]]*#' | sed -nE "s/.*healthz(-p|P)ort[\"']?[=: ]+[\"']?([0-9]+).*/\\2/p" | tail -n 1)
  url=http://127.0.0.1:${port:-10248}/healthz
  if [ "$port" != 0 ] && [ "$(health_status "$url")" = 200 ]; then log "$url"; fi
}

# The second command is in the unit, so that it can finish after the folder with the judge has gone.
service_unit() {
  cat <<UNIT
[Unit]
Description=Revert a Kubernetes upgrade that keeps failing (fleetroll)
RequiresMountsFor=/var/lib/fleetroll "$STATE" "${PROGRAM%/*}"
[Service]
Type=oneshot
TimeoutStartSec=2h
SyslogIdentifier=fleetroll-revert
SyslogLevel=notice
LogLevelMax=notice
ExecStart=-/bin/sh $ON_NODE/judge.sh
ExecStart=/bin/sh -c 'test -e $ON_NODE/settings || { rm -rf $ON_NODE; cd /etc/systemd/system && rm -f timers.target.wants/$TIMER $TIMER fleetroll-revert.service; systemctl stop $TIMER; systemctl daemon-reload; }'
UNIT
}

timer_unit() {
  cat <<UNIT
[Unit]
Description=Watch a Kubernetes upgrade (fleetroll)
[Timer]
OnActiveSec=15s
OnUnitActiveSec=15s
AccuracySec=1s
[Install]
WantedBy=timers.target
UNIT
}

# write_file PATH MODE: from standard input, whole or not at all.
write_file() {
  cat >"$HOST$1.new"
  chmod "$2" "$HOST$1.new"
  sync "$HOST$1.new"
  mv "$HOST$1.new" "$HOST$1"
}

install_timer() {
  is_writable "$UNITS" || fail "$UNITS cannot be written."
  is_writable "${PROGRAM%/*}" || fail "${PROGRAM%/*} cannot be written."
  for tool in cat cp cut flock grep head mv rm sed sha256sum stat sync tail tr; do
    host_has "$tool" || fail "The node has no $tool."
  done
  read_service
  mkdir -m 700 "$HOST$REVERT_STATE"
  # Room to count and to revert in, should the release fill the disk.
  head -c $(($(stat -Lc %s "$HOST$PROGRAM") + 1048576)) /dev/zero >"$HOST$REVERT_STATE/reserve" || rm -f "$HOST$REVERT_STATE/reserve"
  judge_script | write_file "$REVERT_STATE/judge.sh" 600
  { setting old_process "$PROCESS"; setting old_exe "$EXE"; } | write_file "$REVERT_STATE/state" 600
  if [ -s /tmp/restore.service ]; then write_file "$REVERT_STATE/restore.service" 600 </tmp/restore.service; fi
  {
    setting RUN "$FLEETROLL_RUN"
    setting DISTRIBUTION "$DISTRIBUTION"
    setting UNIT "$UNIT"
    setting PROGRAM "$PROGRAM"
    setting OLD "$(saved_version)"
    setting FOUND "$FOUND"
    setting TARGET "$KUBERNETES_VERSION"
    setting AFTER "$REVERT_AFTER"
    setting HEALTH_URL "$1"
    setting ONLY "$2"
    setting SNAPSHOT "$SNAPSHOT"
    setting DATA "$DATA"
  } | write_file "$REVERT_STATE/settings" 600
  service_unit | write_file "$UNITS/fleetroll-revert.service" 644
  timer_unit | write_file "$UNITS/$TIMER" 644
  on_host systemctl enable "$TIMER"
  sync "$HOST$STATE" "$HOST$REVERT_STATE" "$HOST$UNITS" "$HOST$UNITS/timers.target.wants"
  on_host systemctl start "$TIMER"
}

# arm HEALTH_URL [NAME]: with a name, the timer puts back only that program.
arm() {
  attempt install_timer "$1" "${2:-}"
  if [ -n "$PROBLEM" ]; then
    why=$PROBLEM
    attempt disarm
    not_armed "The timer could not be armed: $why"
  fi
  [ -n "$1" ] || log "The kubelet's health endpoint cannot be read, so only exits count."
  log "The node goes back to $(saved_version) if $UNIT keeps failing for ${REVERT_AFTER}s."
}
