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

# Prints the tags of zypper's last answer, one in a line.
tags() { tr '<' '\n' </tmp/answer; }
names() { sed -n 's/.* name="\([^"]*\)".*/\1/p'; }

# A package that an update would remove is locked, which keeps that update back. So is a patch that needs a locked
# package, since it would stop `zypper patch` altogether. zypper names one such patch at a time.
keep_back() {
  local type
  : >/tmp/kept
  while :; do
    if zypper_update ask --dry-run || [ $? -ge 100 ]; then
      type=package
      tags | sed -n '/^to-remove>/,/^\/to-remove>/p' | grep '^solvable .*type="package"' | names | not_kept
      [ -s /tmp/more ] || return 0
      warn "Updates are kept back that would remove $(paste -sd' ' /tmp/more). Install them by hand."
    else
      type='patch'
      sed -n 's/.*do not install patch:\([^ ]*\)-[^ -]*$/\1/p' /tmp/answer | not_kept
      [ -s /tmp/more ] || query_failed
      warn "Kept back, since it needs a package that is left alone: the patch $(paste -sd' ' /tmp/more)."
    fi
    lock "$type" </tmp/more
  done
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
