# shellcheck shell=dash disable=SC2154
# One tick of the timer. All times are seconds of uptime, since a node's clock may jump.
LONGEST_STEP=45
HEALTHY_FOR=60
START_GRACE=120
# Five minutes, less the tick by which an exit may be seen late.
LONG_LIFE=285
LEAST_EXITS=3
LONGEST_WAIT=86400

FATAL='level=fatal|^F[0-9]{4} |"command failed"|^panic: |^fatal error: |^Error: |[Ll]eader ?election lost|Shutdown request received'
OF_PEERS='no default routes found|failed to get CA certs|[Ll]eader ?election lost|network is unreachable|no route to host|no such host|etcdserver: (no leader|leader changed|request timed out)'
OF_LINK='[Uu]nable to find default route|failed to find (the )?interface|cannot assign requested address'
NO_ANSWER='dial (tcp|udp)|connection (refused|reset)|i/o timeout|[Tt]imed out|[Tt]imeout exceeded|handshake timeout|deadline exceeded'
# An agent reaches its servers through a load balancer on these ports.
BALANCER='(127\.0\.0\.1|\[::1\]):(6444|9345)'
LOCAL='dial unix|unix://|\.sock|127\.0\.0\.1|localhost|\[::1\]'
EXITED='Main process exited|Deactivated successfully|\.service: Succeeded'

KEPT='boot uptime waited old_process old_exe file version seen process life answered counted exits quiet exiting
  unhealthy healthy was cursor fatal excused stopped'
boot='' uptime=0 waited=0 old_process='' old_exe='' file='' version='' seen=false process='' life=0 answered=false
counted=0 exits=0 quiet=0 exiting=0 unhealthy=0 healthy=0 was='' cursor='' fatal=false excused=false stopped=false

keep_state() {
  local name value
  for name in $KEPT; do
    eval "value=\$$name"
    case $value in *\'*) value= ;; esac
    log "$name='$value'"
  done >"$HERE/state.new"
  settle "$HERE/state.new" "$HERE/state"
}

read_clock() {
  local now
  read -r now _ </proc/uptime
  now=${now%.*}
  if [ "$BOOT" != "$boot" ]; then
    boot=$BOOT uptime=$now counted=0 quiet=0 was='' cursor='' fatal=false excused=false stopped=false
  fi
  step=$((now - uptime))
  uptime=$now
  if [ "$step" -ge "$LONG_LIFE" ]; then exits=0 exiting=0; fi
  if [ "$step" -gt "$LONGEST_STEP" ]; then step=$LONGEST_STEP; fi
}

# Running the program is slow, so it is asked again only when its file has changed.
read_version() {
  local now
  now=$(stat -Lc '%i %s %y %z' "$PROGRAM" 2>/dev/null) || now=
  if [ "$now" != "$file" ] || [ -z "$version" ]; then file=$now version=$(program_version "$PROGRAM"); fi
}

# k3s runs a copy that it has unpacked, in a folder for each build.
old_process_runs() {
  [ "$MAIN_PID" != 0 ] || return
  case $EXE in */data/*/bin/*) [ "$EXE" != "$old_exe" ] || return 0 ;; esac
  [ "$PROCESS" = "$old_process" ] || runs_replaced_file
}

wait_for_upgrade() {
  waited=$((waited + step))
  [ "$waited" -lt "$LONGEST_WAIT" ] || disarm "No upgrade has come in 24 hours."
}

says() { log "$1" | grep -Eq "$2"; }
is_excuse() { says "$1" "$OF_PEERS|$OF_LINK" || { says "$1" "$NO_ANSWER" && { says "$1" "$BALANCER" || ! says "$1" "$LOCAL"; }; }; }

# Reads what is new. $excused tells whether the last exit was for the network, and $stopped whether somebody asked for it.
read_journal() {
  local line from=--lines=500
  kubelet_exits=0
  [ -z "$cursor" ] || from=--after-cursor=$cursor
  on_host journalctl -b --no-pager -o cat --show-cursor "$from" -u "$UNIT" 2>/dev/null |
    grep -aE "$FATAL|$EXITED|^-- cursor: |^Stopped |Failed with result|Scheduled restart job|Kubelet exited" |
    tail -n 60 >"$HERE/news"
  while read -r line; do
    case $line in
      "-- cursor: "*) cursor=${line#-- cursor: } ;;
      *"Main process exited"* | *"Deactivated successfully"* | *".service: Succeeded"*) excused=$fatal stopped=false ;;
      *"Failed with result"*) stopped=false ;;
      *"Scheduled restart job"*) fatal=false ;;
      "Stopped "*) stopped=true fatal=false ;;
      *"Kubelet exited"*) if [ "$DISTRIBUTION" = rke2 ]; then kubelet_exits=$((kubelet_exits + 1)); fi ;;
      *) if is_excuse "$line"; then fatal=true excused=true; else fatal=false excused=false; fi ;;
    esac
  done <"$HERE/news"
}

# Sets $fresh, the exits since the last tick. systemd counts one only at the restart, and from 0 after a manual start.
count_exits() {
  local down=0 total
  if [ "$SUB" = auto-restart ] || [ "$ACTIVE" = failed ]; then down=1; fi
  total=$((RESTARTS + down))
  fresh=$((total >= counted ? total - counted : RESTARTS))
  counted=$total
  if [ "$fresh" -eq 0 ] && [ "$PROCESS" != "$process" ]; then fresh=$down; fi
  # What came before the first look may have been the old process.
  $seen || fresh=0 kubelet_exits=0 step=0
}

judge_exits() {
  quiet=$((quiet + step))
  if [ "$quiet" -ge "$LONG_LIFE" ]; then exits=0 exiting=0; fi
  if $excused && { [ "$fresh" -gt 0 ] || [ "$ACTIVE" = failed ]; }; then
    exits=0 exiting=0 quiet=0
  elif [ "$ACTIVE" = failed ]; then
    if [ "$was" = failed ]; then exiting=$((exiting + step)); fi
    is=failed quiet=0
    [ "$exiting" -lt "$AFTER" ] || revert "$UNIT has stayed failed."
  elif [ $((fresh + kubelet_exits)) -gt 0 ]; then
    # The time between two exits counts once the second has come, so a slow start never does.
    if [ "$exits" -gt 0 ]; then exiting=$((exiting + quiet)); fi
    exits=$((exits + fresh + kubelet_exits)) quiet=0
    [ "$exits" -lt "$LEAST_EXITS" ] || [ "$exiting" -lt "$AFTER" ] || revert "$UNIT keeps exiting."
  fi
}

judge_health() {
  local status=200
  [ "$ACTIVE:$SUB" = active:running ] || return 0
  if [ -n "$HEALTH_URL" ]; then status=$(health_status "$HEALTH_URL"); fi
  if [ -n "$status" ]; then answered=true; fi
  if [ "$status" = 200 ]; then
    [ $((fresh + kubelet_exits)) -eq 0 ] || return 0
    if [ "$was" = healthy ]; then healthy=$((healthy + step)); else healthy=0; fi
    is=healthy
    [ "$healthy" -lt "$HEALTHY_FOR" ] || disarm "$TARGET has been healthy for a minute."
  # k3s and RKE2 start their kubelet only when they have reached a server.
  elif $answered || { [ "$DISTRIBUTION" = kubeadm ] && [ "$life" -ge "$START_GRACE" ]; }; then
    if [ "$was" = unhealthy ]; then unhealthy=$((unhealthy + step)); fi
    is=unhealthy
    [ "$unhealthy" -lt "$AFTER" ] || revert "The kubelet keeps failing $HEALTH_URL."
  fi
}

judge_new_service() {
  read_journal
  count_exits
  if [ "$PROCESS" = "$process" ]; then life=$((life + step)); else life=0 answered=false was=''; fi
  seen=true process=$PROCESS
  # A service that exits with an error when it is stopped is left as failed.
  if [ "$ACTIVE" = inactive ] || { [ "$ACTIVE" = failed ] && $stopped; }; then
    quiet=0
  else
    judge_exits
    judge_health
  fi
}

[ -e "$HERE/settings" ] || exit 0
# shellcheck source=/dev/null
. "$HERE/settings"
if [ "$DISTRIBUTION" = kubeadm ]; then exec 9>>"$STATE/kubeadm.lock"; else exec 9<"$STATE"; fi
flock -n 9 || exit 0
[ "$(stat -fc %f "$HERE")" -gt 1024 ] || rm -f "$HERE/reserve"
if [ "$(head -n 1 "$STATE/reverted" 2>/dev/null)" = "$RUN" ]; then finish_revert; fi
# shellcheck source=/dev/null
. "$HERE/state"

# The service is read first: a process that ran before the old file was seen cannot be the new one.
read_service
read_clock
read_version
is=
case $version in
  # A program that has never run is watched until it does, unless its revert would restore an ever older snapshot.
  "$TARGET" | '') if ! old_process_runs; then judge_new_service; elif [ -n "$SNAPSHOT" ]; then wait_for_upgrade; fi ;;
  "$OLD" | "$FOUND")
    if $seen; then disarm "$version has been put back by hand."; fi
    old_process=$PROCESS
    wait_for_upgrade
    ;;
  *) disarm "$PROGRAM has been changed to $version by hand." ;;
esac
was=$is
keep_state
