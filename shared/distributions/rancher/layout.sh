# shellcheck shell=busybox
# Finds the service of k3s or RKE2, and takes the lock that the timer takes too.

# The installer's names come after those of running processes, since a service may have any name.
unit_candidates() {
  local process
  for process in $(distribution_processes); do
    if is_of_node "$process"; then grep -Eo '[^/]+\.service' "$process/cgroup" 2>/dev/null | tail -n 1; fi
  done
  if [ "$NODE_ROLE" = server ]; then printf '%s\n' "$DISTRIBUTION.service" "$DISTRIBUTION-server.service"; fi
  printf '%s\n' "$DISTRIBUTION-agent.service" "$DISTRIBUTION.service" "$DISTRIBUTION-server.service"
}

# Prints the /proc folder of each server or agent. They write their title over their arguments.
main_processes() {
  local process
  for process in $(distribution_processes); do
    if is_of_node "$process" && words_of "$process/cmdline" | tr '\n' ' ' | grep -Eq "^([^ ]*/)?$DISTRIBUTION +(server|agent)"; then
      log "$process"
    fi
  done
}

# Sets $UNIT and $PROGRAM. Either stays empty if it is not found.
find_service() {
  local unit shown
  UNIT='' PROGRAM=''
  if has_systemd; then
    for unit in $(unit_candidates); do
      shown=$(on_host systemctl show -p ActiveState -p ExecStart "$unit") || continue
      if log "$shown" | grep -qx ActiveState=inactive; then continue; fi
      PROGRAM=$(log "$shown" | sed -n 's/^ExecStart={ path=\([^;]*\) ;.*/\1/p' | tail -n 1)
      if [ "${PROGRAM##*/}" = "$DISTRIBUTION" ]; then UNIT=$unit && break; fi
    done
  fi
  if [ -z "$UNIT" ]; then PROGRAM=$(words_of "$(main_processes | head -n 1)/cmdline" | head -n 1 | cut -d ' ' -f 1); fi
  if PROGRAM=$(host_program "${PROGRAM:-$DISTRIBUTION}"); then PROGRAM=$(real "$PROGRAM"); else PROGRAM=; fi
}

# Without flock there is no timer to keep out.
take_lock() {
  (umask 022 && mkdir -p "$HOST$STATE") || return
  exec 9<"$HOST$STATE"
  if host_has flock; then on_host flock 9; fi
}
