# shellcheck shell=busybox
# The node's Kubernetes service, $UNIT, and its program. Both the pods and the timer on the node use this.

# Prints nothing if the program does not run.
program_version() {
  on_host "$1" --version 2>/dev/null </dev/null |
    grep -Eo 'v1\.[0-9]+\.[0-9]+(-(alpha|beta|rc)\.?[0-9]+)?(\+(k3s|rke2r)[0-9]+)?' | head -n 1
}

# $PROCESS names one life of the service, and $EXE is the file that it runs.
read_service() {
  local shown key value started=0
  ACTIVE='' SUB='' MAIN_PID=0 RESTARTS=0 CGROUP=''
  shown=$(on_host systemctl show -p ActiveState -p SubState -p MainPID -p NRestarts -p ControlGroup \
    -p ExecMainStartTimestampMonotonic "$UNIT")
  while IFS='=' read -r key value; do
    case $key in
      ActiveState) ACTIVE=$value ;;
      SubState) SUB=$value ;;
      MainPID) MAIN_PID=$value ;;
      NRestarts) RESTARTS=$value ;;
      ControlGroup) CGROUP=$value ;;
      ExecMainStartTimestampMonotonic) started=$value ;;
    esac
  done <<SHOWN
$shown
SHOWN
  read -r BOOT <"$HOST/proc/sys/kernel/random/boot_id"
  PROCESS=$BOOT:$started
  EXE=$(on_host readlink "/proc/$MAIN_PID/exe" 2>/dev/null) || EXE=
}

runs_replaced_file() { case $EXE in "$PROGRAM"*" (deleted)") ;; *) return 1 ;; esac; }

# RKE2's unit ends only the main process, and a kubelet or containerd that stays would be of the other version.
end_leftovers() {
  local pid
  if [ "$DISTRIBUTION" != rke2 ] || [ -z "$CGROUP" ]; then return; fi
  cat "$HOST/sys/fs/cgroup$CGROUP/cgroup.procs" "$HOST/sys/fs/cgroup/systemd$CGROUP/cgroup.procs" 2>/dev/null |
    while read -r pid; do
      if grep -qsxE 'kubelet|containerd' "$HOST/proc/$pid/comm"; then kill "$pid" || true; fi
    done
}

# It does not wait, since the service may itself wait for a server or for quorum.
restart_service() {
  on_host systemctl daemon-reload
  read_service
  end_leftovers
  on_host systemctl reset-failed "$UNIT" || true
  on_host systemctl restart --no-block "$UNIT"
}
