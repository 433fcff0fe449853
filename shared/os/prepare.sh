# shellcheck shell=busybox
list_packages() { (set -o pipefail; "${MANAGER}_list") || fail "Could not list the node's packages. Fix its package database."; }

# The list is made once in a run, so that the count includes what a killed try has installed.
note_packages() {
  if [ "$(head -n1 "$HOST$STATE/before" 2>/dev/null)" = "$FLEETROLL_RUN" ]; then return; fi
  { log "$FLEETROLL_RUN"; list_packages; } >/tmp/packages
  save before </tmp/packages
}

check_systemd() {
  local version
  version=$(on_host systemctl --version 2>/dev/null | awk 'NR == 1 && $1 == "systemd" { print $2 + 0 }')
  [ "${version:-238}" -ge 238 ] || warn "systemd $version is too old to ignore packages that restart their own services."
}

due() { DUE=${DUE:-$1}; }

check_kernel() {
  local kernel
  kernel=$(newer_kernel)
  if [ -z "$kernel" ]; then
    return
  elif [ "$kernel" = "$REBOOT_KERNEL" ] && [ "$BOOT" != "$REBOOT_FROM" ]; then
    warn "The node was rebooted for kernel $kernel, and still runs $(on_host uname -r). Check its boot loader."
  else
    due "kernel $kernel is installed, and $(on_host uname -r) is running"
  fi
}

check_node
: >/tmp/changed
if [ "$OS_UPDATES" != none ]; then
  note_packages
  check_systemd
  "${MANAGER}_refresh"
  "${MANAGER}_install"
  rm -rf "$HOST$CACHE"
  list_packages >/tmp/packages
  awk 'NR == FNR { was[$0]; next } !($0 in was) { print $1 }' "$HOST$STATE/before" /tmp/packages | sort -u >/tmp/changed
fi

DUE=''
check_kernel
for flag in /run/reboot-required /var/run/reboot-required /run/reboot-needed; do
  if [ -e "$(reach "$flag")" ]; then due "$flag exists"; fi
done
if [ -n "$MANAGER" ] && [ -z "$DUE" ]; then "${MANAGER}_due"; fi

if [ "$MANAGER" != apt ]; then sed -i 's/\.[^.]*$//' /tmp/changed; fi
sort /tmp/changed | awk 'NR <= 20 { names = names " " $0 }
  END { if (NR) print "packages:" names (NR > 20 ? " and " NR - 20 " more" : ""); print "changed: " NR }'
if [ -n "$DUE" ]; then
  log "A reboot is due: $DUE."
  exit 75
fi
log "No reboot is due."
