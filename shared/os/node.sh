# shellcheck shell=busybox
# What all steps of OS patching share. Paths are the node's, so $HOST goes before them.
warn() { log "warning: $*"; }

# A repository's login is before the @ of its address, or is a token after the ?.
hide_logins() {
  awk '{
    gsub(/:\/\/[^ ]*@/, "://")
    while (match($0, /:\/\/[^ ?]*\?/)) {
      rest = substr($0, RSTART + RLENGTH)
      sub(/^[^ ]*/, "", rest)
      $0 = substr($0, 1, RSTART + RLENGTH - 2) rest
    }
    print
    fflush()
  }'
}

# With SYSTEMD_OFFLINE, systemctl ignores a package's request to start, stop or restart a service.
offline() {
  on_host env -u SYSTEMD_IGNORE_CHROOT SYSTEMD_OFFLINE=1 DISABLE_RESTART_ON_UPDATE=yes NEEDRESTART_SUSPEND=1 \
    DEBIAN_FRONTEND=noninteractive UCF_FORCE_CONFFOLD=1 APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none \
    "$@" </dev/null
}

# Repeats a command for as long as another package manager has the lock. The Job's deadline ends the wait.
when_unlocked() {
  local status
  while :; do
    status=0
    "$@" || status=$?
    [ "$status" -ne 0 ] || return 0
    grep -qE "Could not get lock|(was|is) locked by|Couldn't get lock|Failed to obtain .*lock" /tmp/said || return "$status"
    log "Waiting for another package manager to end." >&2
    sleep 5
  done
}

# Indented, so that rpm's own "warning: " is not taken for one of this script's.
show_output() { (set -o pipefail; offline "$@" 2>&1 | hide_logins | tee /tmp/said | awk '{ print "  " $0; fflush() }'); }
keep_output() {
  local status=0
  offline "$@" >/tmp/answer 2>/tmp/errors || status=$?
  cat /tmp/answer /tmp/errors | hide_logins >/tmp/said
  return "$status"
}

# Both keep what a program says for `reason`. `try` also shows it, and `ask` leaves the answer in /tmp/answer.
try() { when_unlocked show_output "$@"; }
ask() { when_unlocked keep_output "$@"; }
reason() {
  {
    grep -m1 -E '^(E: |Error: .|ERROR: )|Problem: ' /tmp/said || grep -m1 -iE 'error|fail|problem' /tmp/said ||
      tail -n1 /tmp/said
  } | sed 's/<\/*message[^>]*>//g; s/^[[:space:]]*//' | cut -c1-400
}

# Writes a state file from standard input. Nothing ever sees half of it, and it outlasts a power cut.
save() {
  cat >"$HOST$STATE/.$1"
  sync "$HOST$STATE/.$1"
  mv -f "$HOST$STATE/.$1" "$HOST$STATE/$1"
  sync "$HOST$STATE"
}

need_systemd() {
  { host_has systemd-run && host_has systemctl; } ||
    refuse "The node has no systemd to reboot it. Set os.reboot to never, and reboot it yourself."
}

STATE=$(real /var/lib/fleetroll/os)
BOOT=$(cat /proc/sys/kernel/random/boot_id)
host_has flock || refuse "The node has no flock. Install util-linux."
mkdir -p "$HOST$STATE" || refuse "$STATE cannot be written. Make it writable."

# Children inherit the lock, so it is held until the last of them has ended.
exec 9>"$HOST$STATE/lock"
on_host flock -n 9 || { log "Waiting for another update of this node to end."; on_host flock 9; }

# The last reboot that fleetroll asked for: in which run, from which boot, and for which kernel.
REBOOT_RUN='' REBOOT_FROM='' REBOOT_KERNEL=''
if [ -e "$HOST$STATE/reboot" ]; then
  { read -r REBOOT_RUN; read -r REBOOT_FROM; read -r REBOOT_KERNEL; } <"$HOST$STATE/reboot" || true
fi
