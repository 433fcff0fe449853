# shellcheck shell=busybox
ZYPP=ZYPP_CONF=$CACHE/zypp.conf

# The first word is `try` or `ask`.
zypper_run() {
  local how="$1"
  shift
  "$how" "$ZYPP" zypper --non-interactive --non-interactive-include-reboot-patches "$@"
}

zypper_update() {
  local how="$1"
  shift
  if [ "$OS_UPDATES" = security ]; then set -- patch --category security "$@"; else set -- update "$@"; fi
  if [ "$how" = ask ]; then set -- --xmlout "$@"; fi
  zypper_run "$how" --no-refresh "$@" --no-force-resolution
}

# Reads names, and locks them as packages or as patches.
lock() {
  awk -v type="$1" '{ printf "\ntype: %s\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: %s\n", type, $0 }' >>"$HOST$CACHE/locks"
}

# These commands get a copy of the node's settings and locks, since a lock added to the node would outlast a kill.
write_zypp_settings() {
  local file own
  file=$(reach /etc/zypp/zypp.conf)
  [ -e "$file" ] || file=$(reach /usr/etc/zypp/zypp.conf)
  for file in "$file" "$(reach /usr/etc/zypp)"/zypp.conf.d/*.conf "$(reach /etc/zypp)"/zypp.conf.d/*.conf; do
    if [ -f "$file" ]; then cat "$file" && echo; fi
  done >/tmp/zypp.conf
  own=$(sed -n 's/^ *locksfile\.path *= *//p' /tmp/zypp.conf | tail -n1)
  cat "$(reach "${own:-/etc/zypp/locks}")" >"$HOST$CACHE/locks" 2>/dev/null || true
  left_alone | lock package
  {
    sed -E '/^ *(locksfile\.(path|apply)|packagesdir) *=/d' /tmp/zypp.conf
    printf '[main]\nlocksfile.path = %s/locks\nlocksfile.apply = true\npackagesdir = %s/packages\n' "$CACHE" "$CACHE"
  } >"$HOST$CACHE/zypp.conf"
}

names_in() { sed -n "/<$1 /s/.* name=\"\([^\"]*\)\".*/\1/p"; }
needed_patches() {
  zypper_run ask --no-refresh --xmlout list-patches --category security || query_failed
  sed '/<blocked-update-list/,/<\/blocked-update-list/s/status="needed"//' /tmp/answer | grep 'status="needed"' | names_in update
}
dry_run() { zypper_update ask --dry-run || [ $? -ge 100 ]; }
to_remove() { sed -n '/<to-remove>/,/<\/to-remove>/p' /tmp/answer | grep 'type="package"' | names_in solvable; }

# One patch that needs a locked package stops `zypper patch` altogether, so each is then tried by itself.
keep_back_patches() {
  local patch
  needed_patches >/tmp/patches
  while read -r patch; do
    if zypper_run ask --no-refresh install --dry-run --no-force-resolution --type patch "$patch" || [ $? -ge 100 ]; then continue; fi
    warn "The patch $patch is kept back ($(reason))."
    log "$patch" | lock patch
  done </tmp/patches
}

# A package that an update would remove is locked, which keeps that update back. The last dry run stays in /tmp/answer.
keep_back() {
  : >/tmp/kept
  while :; do
    if ! dry_run; then
      [ "$OS_UPDATES" = security ] || query_failed
      keep_back_patches
      dry_run || query_failed
    fi
    to_remove | awk 'FILENAME != "-" { known[$0]; next } !($0 in known)' /tmp/kept - >/tmp/more
    [ -s /tmp/more ] || break
    lock package </tmp/more
    cat /tmp/more >>/tmp/kept
  done
  [ ! -s /tmp/kept ] || warn "Updates are kept back that would remove $(paste -sd' ' /tmp/kept). Install them by hand."
}

zypper_list() { rpm_list; }

zypper_refresh() {
  write_zypp_settings
  zypper_run try refresh || refresh_failed
  if [ "$OS_UPDATES" = security ]; then
    zypper_run ask --no-refresh --xmlout search --type patch || [ $? -eq 104 ] || query_failed
    grep -q '<solvable ' /tmp/answer || no_security_data
  fi
  keep_back
}

zypper_download() { zypper_update try --download-only || [ $? -eq 102 ] || download_failed; }

# 102 asks for a reboot. 103 means that zypper has updated itself first, and 107 that a package's script has failed.
zypper_commit() {
  local status
  for _ in 1 2 3; do
    status=0
    zypper_update try || status=$?
    case $status in
      0) return ;;
      102) log "$BOOT" | save patched ;;
      103) keep_back ;;
      107) warn "A package's script has failed. See /var/log/zypp/history on the node." ;;
      *) install_failed ;;
    esac
  done
}
zypper_install() { rpm_transaction zypper_commit; }

zypper_due() {
  local status=0
  ask zypper --non-interactive needs-rebooting || status=$?
  if [ "$status" -eq 102 ] || grep -qsxF "$BOOT" "$HOST$STATE/patched"; then due "zypper says so"; fi
}
