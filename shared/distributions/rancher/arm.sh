# shellcheck shell=busybox disable=SC2154
# Step: saves the program, and arms the timer.
files_to_save() { log "$DISTRIBUTION $PROGRAM"; }
upgrade_has_begun() { false; }

# k3s points these links at its CNI plugins only when it unpacks a build, which it does not do twice.
save_more() {
  local link folder=/var/lib/rancher/k3s/data
  [ "$DISTRIBUTION" = k3s ] && [ -n "$UNIT" ] || return 0
  read_service
  case $EXE in */data/*/bin/*) folder=${EXE%/*/bin/*} ;; esac
  for link in "$HOST$folder"/current "$HOST$folder"/cni/*; do
    if [ -L "$link" ]; then log "$(readlink "$link") ${link#"$HOST"}"; fi
  done >"$1/links"
}

take_snapshot() {
  snapshot_rancher
  case ${open_log:-} in
    '' | "$data/server/db/state.db-wal") log "$data" >/tmp/data ;;
    *) fail "The database is not in $data/server/db." ;;
  esac
}

# The service's command and surroundings, with the flags that restore a snapshot.
restore_unit() {
  printf '[Unit]\nDescription=Restore the snapshot from before an upgrade (fleetroll)\n[Service]\nType=oneshot\nTimeoutStartSec=30min\n'
  on_host systemctl cat "$UNIT" |
    RESTORE="--cluster-reset \"--cluster-reset-restore-path=$(log "$SNAPSHOT" | sed 's/[%$\\]/&&/g')\" --etcd-s3=false --server=" awk '
      /^[ \t]*[#;]/ { next }
      sub(/\\$/, " ") { start = start $0; next }
      { $0 = start $0; start = "" }
      /^[ \t]*ExecStart *=/ { command = $0 }
      /^[ \t]*(Environment|EnvironmentFile|WorkingDirectory|Delegate|TasksMax|Limit[A-Z]+) *=/ { print }
      END { if (start ~ /^[ \t]*ExecStart *=/) command = start; print command, ENVIRON["RESTORE"] }'
}

take_lock || not_armed "$STATE cannot be written. Make it writable."
find_service
[ -n "$PROGRAM" ] || not_armed "The program $DISTRIBUTION was not found on the node."
FOUND=$(program_version "$PROGRAM")
begin_arming
attempt save
after_saving
[ -n "$UNIT" ] || not_armed "No running service of systemd starts $PROGRAM itself, which the timer needs."

if [ "$REVERT_SNAPSHOT" = true ]; then
  attempt take_snapshot
  [ -z "$PROBLEM" ] || not_armed "No snapshot could be taken for a revert: $PROBLEM"
  SNAPSHOT=$(sed -n 's/^snapshot: //p' /tmp/attempt | tail -n 1)
  DATA=$(cat /tmp/data)
  if [ ! -d "$(reach "$SNAPSHOT")" ]; then restore_unit >/tmp/restore.service; fi
fi
arm "$({ configuration "/etc/rancher/$DISTRIBUTION/config.yaml"; on_host systemctl cat "$UNIT"; } | health_url)"
