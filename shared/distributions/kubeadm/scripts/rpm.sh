# shellcheck shell=busybox
yum_program() { host_program dnf || host_program yum || refuse "The node has neither dnf nor yum. Install one."; }

# Excludes and version locks are passed over for this one command, and stay as they are.
yum_for() {
  local name="$1" program
  shift
  program=$(yum_program) || exit
  case $(real "$program") in
    *dnf5) set -- '--setopt=disable_excludes=*' "$@" ;;
    *) set -- --disableexcludes=all --disableplugin=versionlock "$@" ;;
  esac
  try "$program" -y "--setopt=reposdir=$CACHE/repositories" "--setopt=cachedir=$CACHE/$name" --setopt=keepcache=1 \
    --setopt=metadata_expire=-1 "$@" "$name-$PACKAGE_VERSION"
}

rpm_has_target() { on_host rpm -q "$1-$PACKAGE_VERSION" >/dev/null; }
rpm_is_current() { rpm_has_target "$1" && binary_is_current "$1"; }

# A killed transaction can leave a package on record without its files.
rpm_verb() {
  local installed
  if rpm_has_target "$1"; then
    log reinstall
  elif installed=$(on_host rpm -q --qf 'v%{VERSION}\n' "$1") && is_newer "$(log "$installed" | tail -n1 | tr '~' -)" "$V"; then
    log downgrade
  else
    log install
  fi
}

rpm_fetch() {
  if packages_intact "$1"; then return; fi
  start_package_download "$1"
  yum_for "$1" "$(rpm_verb "$1")" --downloadonly || package_download_failed "$1"
  seal_packages "$1"
}

rpm_unpack() {
  local package
  package=$(find "$HOST$CACHE/$1" -name "$1-$PACKAGE_VERSION-*.rpm" | head -n1)
  on_host rpm2cpio "${package#"$HOST"}" | cpio -i --to-stdout "./usr/bin/$1" "usr/bin/$1" >"$HOST$(beside "$FILE")" 2>/dev/null || true
}

# rpm puts all of a transaction's packages on record before it erases the old ones. This ends one that was killed in
# between, for the program and for what was fetched with it. rpm keeps the files that the new package has too.
rpm_erase_replaced() {
  local package name old
  { log "$1-$PACKAGE_VERSION"; find "$HOST$CACHE/$1" -name '*.rpm' 2>/dev/null | sed 's,.*/,,; s/\.rpm$//'; } >/tmp/packages
  while read -r package; do
    on_host rpm -q "$package" </dev/null >/tmp/new || continue
    name=$(on_host rpm -q --qf '%{NAME}.%{ARCH}\n' "$package" </dev/null | head -n1)
    for old in $(on_host rpm -q "$name" </dev/null | grep -vxFf /tmp/new); do
      log "Erasing $old, which an installation that was cut short has left on record."
      try rpm -e --noscripts --notriggers "$old" || warn "$old is still on record ($(reason)). Erase it with rpm -e."
    done
  done </tmp/packages
}

# A version lock moves to the new version. It is noted on disk first, and so outlasts a kill.
rpm_install() {
  local program locked="$HOST$STATE/locked-$1"
  program=$(yum_program)
  rpm_erase_replaced "$1"
  if ! rpm_is_current "$1"; then
    if on_host "$program" -q -C versionlock list 2>/dev/null | grep -Eq "(^|:|name: )$1(-[0-9]|\$)"; then
      touch "$locked"
      sync "$HOST$STATE"
    fi
    yum_for "$1" "$(rpm_verb "$1")" || fail "Could not install the package $1 ($(reason)). Fix the node's packages."
  fi
  if [ -e "$locked" ]; then
    try "$program" versionlock delete "$1" || try "$program" versionlock delete "*:$1-[0-9]*" || true
    try "$program" versionlock add "$1" || fail "Could not lock the version of $1 again ($(reason)). Lock it by hand."
    rm "$locked"
  fi
}
