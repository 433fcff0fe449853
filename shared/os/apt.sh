# shellcheck shell=busybox
# dpkg finds a stand-in for invoke-rc.d in this PATH. A policy-rc.d would outlast a kill, and stop the node's own updates.
DPKG_PATH=$CACHE/bin:$HOST_PATH

apt_get() {
  try PATH="$DPKG_PATH" apt-get -q -y -o "Dir::Etc::Preferences=$CACHE/preferences" -o "Dir::Cache::Archives=$CACHE/archives" \
    -o "DPkg::Path=$DPKG_PATH" -o Dpkg::Use-Pty=0 -o APT::Get::AutomaticRemove=false \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

# shellcheck disable=SC2016
dpkg_packages() { on_host dpkg-query -W -f '${binary:Package} ${Version} ${Status}\n'; }
apt_list() { dpkg_packages | awk '$5 != "config-files" && $5 != "not-installed" { print $1, $2 }'; }

dpkg_was_cut_short() {
  [ -n "$(ls "$(reach /var/lib/dpkg/updates)" 2>/dev/null)" ] ||
    dpkg_packages | grep -qvE ' ok (installed|config-files|not-installed)$'
}

# Pins each package that has an update to its newest version in a security archive, or else to what it has. The first
# file lists the archives, and the second each package's versions, newest first, with the archives that have them.
security_pins() {
  ask apt-cache policy || query_failed
  awk '/^ *-?[0-9]+ / { $1 = ""; archive = $0 }
    $1 == "release" && /[ ,](l=Debian-Security|[an]=[^,]*-security)(,|$)/ { print archive }' /tmp/answer >/tmp/archives
  [ -s /tmp/archives ] || no_security_data
  # shellcheck disable=SC2046
  ask apt-cache policy $(apt_list | cut -d' ' -f1) || query_failed
  awk '
    function pin(to, priority) { printf "Package: %s\nPin: version %s\nPin-Priority: %d\n\n", name, to, priority }
    NR == FNR { security[$0] = 1; next }
    /^[^ ]/ { name = substr($1, 1, length($1) - 1); newer = chosen = 0; next }
    $1 == "Candidate:" { candidate = $2; next }
    $1 == "***" { if (newer) pin("*", -1); newer = 0; candidate = ""; next }
    /^     [^ ]/ && $2 ~ /^-?[0-9]+$/ { version = $1; allowed = $2 >= 100; if (version == candidate "") newer = 1; next }
    { $1 = "" }
    newer && allowed && !chosen && $0 in security { pin(version, 990); chosen = 1 }' /tmp/archives /tmp/answer
}

# Pins apply to these commands alone, whereas a hold would outlast a kill. The first pin that matches a version wins.
write_pins() {
  local own=''
  eval "$(on_host apt-config shell own Dir::Etc::Preferences/f)"
  {
    left_alone | awk '{ printf "Package: %s:any\nPin: version *\nPin-Priority: -1\n\n", $0 }'
    if [ "$OS_UPDATES" = security ]; then security_pins; fi
    if [ -f "$(reach "$own")" ]; then cat "$(reach "$own")"; fi
  } >"$HOST$CACHE/preferences"
}

# An apt before 2.1.16 has no Error-Mode, and only warns of a repository that it cannot reach.
apt_refresh() {
  mkdir -p "$HOST$CACHE/archives/partial" "$HOST$CACHE/bin"
  printf '#!/bin/sh\necho "Not running invoke-rc.d $*"\n' >"$HOST$CACHE/bin/invoke-rc.d"
  chmod 755 "$HOST$CACHE/bin/invoke-rc.d"
  try apt-get -q -o APT::Update::Error-Mode=any update || refresh_failed
  if grep -qE '^W: (Failed to fetch|Some index files failed)' /tmp/said; then refresh_failed; fi
  write_pins
}

apt_upgrade() { apt_get upgrade --with-new-pkgs --no-remove "$@"; }

apt_download() {
  if dpkg_was_cut_short; then
    log "dpkg has work left over, so the updates are downloaded when they are installed."
  else
    apt_upgrade --download-only || download_failed
  fi
}

# dpkg cannot finish a package that was half unpacked, or whose dependency is missing. apt then does.
apt_install() {
  if dpkg_was_cut_short; then
    log "Finishing an installation that was cut short."
    try PATH="$DPKG_PATH" dpkg --force-confdef --force-confold --configure -a || true
    apt_get install --fix-broken --no-remove || install_failed
  fi
  apt_upgrade || install_failed
}

apt_due() { :; }
