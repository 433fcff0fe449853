# shellcheck shell=busybox
# needrestart is kept quiet, since it might restart the container runtime.
apt_for() {
  local name="$1" program="$2"
  shift 2
  try DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 "$program" -q -o Dir::Etc::SourceList=/dev/null \
    -o "Dir::Etc::SourceParts=$CACHE/repositories" -o "Dir::State::Lists=$CACHE/lists" \
    -o "Dir::Cache::Archives=$CACHE/$name" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
    -o DPkg::Lock::Timeout=300 -o APT::Update::Error-Mode=any -o Dpkg::Options::=--force-confold "$@"
}

apt_install() {
  local name="$1" version
  shift
  apt_for "$name" apt-cache madison "$name" >/dev/null || true
  version=$(awk -v start="$PACKAGE_VERSION-" '$2 == "|" && index($3, start) == 1 { print $3; exit }' /tmp/said)
  [ -n "$version" ] || no_package "$name"
  apt_for "$name" apt-get install -y --reinstall --no-remove --no-install-recommends --allow-downgrades \
    --allow-change-held-packages "$@" "$name=$version"
}

deb_is_current() {
  # shellcheck disable=SC2016
  case $(on_host dpkg-query -W -f '${Status} ${Version}' "$1") in
    *" ok installed $PACKAGE_VERSION-"*) binary_is_current "$1" ;;
    *) return 1 ;;
  esac
}

# apt does nothing while dpkg has work left over. A package that was half unpacked is repaired by installing it again.
finish_dpkg() { try DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure -a || true; }

deb_fetch() {
  if packages_intact "$1"; then return; fi
  start_package_download "$1"
  mkdir -p "$HOST$CACHE/lists/partial"
  apt_for "$1" apt-get update || package_download_failed "$1"
  apt_install "$1" --download-only -o Debug::NoLocking=true || package_download_failed "$1"
  seal_packages "$1"
}

deb_unpack() {
  local package
  for package in "$HOST$CACHE/$1/$1"_*.deb; do
    on_host dpkg-deb --fsys-tarfile "${package#"$HOST"}" | tar -xO "./usr/bin/$1" >"$HOST$(beside "$FILE")" || true
  done
}

# Installing lifts a hold, also that of a dependency. So holds are noted on disk first, and outlast a kill.
deb_install() {
  local held="$STATE/held"
  if ! deb_is_current "$1"; then
    if [ ! -e "$HOST$held" ]; then
      on_host apt-mark showhold >"$HOST$(beside "$held")"
      settle "$held"
    fi
    finish_dpkg
    apt_install "$1" --no-download || {
      why=$(reason)
      restore_holds || true
      fail "apt-get could not install $1 ($why). Fix the node's packages."
    }
  fi
  restore_holds
}

restore_holds() {
  local name
  [ -e "$HOST$STATE/held" ] || return 0
  while read -r name; do
    on_host apt-mark hold "$name" </dev/null >/dev/null || return
  done <"$HOST$STATE/held"
  rm "$HOST$STATE/held"
}
