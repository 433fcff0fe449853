# shellcheck shell=busybox
# Programs that no package owns.
MIRROR=$(log "$BINARIES_URL" | tr -d '[:cntrl:]' | sed 's,://.*@,://,; s/[?#].*//')

# The address goes in on standard input, since it may hold a login. busybox's wget would not verify TLS.
get() {
  local url="$BINARIES_URL/$1" status ok=true redirects=https
  case $url in
    *[[:space:]]*) refuse "kubernetes.binaries has a space or a line break in it. Remove that." ;;
    [Hh][Tt][Tt][Pp]:*) redirects=http,https ;;
  esac
  if host_has curl; then
    status=$(printf 'url = "%s"\n' "$(log "$url" | sed 's/["\\]/\\&/g')" |
      on_host curl -fsSLg -K - --proto =http,https --proto-redir "=$redirects" --connect-timeout 30 \
        --speed-limit 1024 --speed-time 60 -w '%{http_code}' -o "$2" 2>/tmp/said) || ok=false
  elif on_host wget --version 2>/dev/null | grep -q 'GNU Wget'; then
    log "$url" | on_host wget -nv -S -T 60 -t 1 -i - -O "$2" 2>/tmp/said || ok=false
    status=$(awk '$1 ~ /^HTTP\// { status = $2 } END { print status }' /tmp/said)
    [ -s "$HOST$2" ] || ok=false
  else
    refuse "The node has neither curl nor GNU wget. Install one."
  fi
  if $ok; then return; fi
  rm -f "$HOST$2"
  case $status in
    404 | 410) refuse "$V does not exist at $MIRROR: there is no $1. Choose another version, or add it to the mirror." ;;
    401 | 403) refuse "$MIRROR answered $status for $1. Check the login in kubernetes.binaries, and that the file is there." ;;
    *) fail "Could not fetch $1 from $MIRROR ($(reason)). Check that the node can reach it." ;;
  esac
}

architecture() {
  case $(uname -m) in
    x86_64) log amd64 ;;
    aarch64) log arm64 ;;
    armv[78]l) log arm ;;
    ppc64le | s390x) uname -m ;;
    *) refuse "Kubernetes is not released for $(uname -m). Upgrade this node with a Plan of your own." ;;
  esac
}

# Whether the file given second has the published checksum of a program.
matches() {
  [ -f "$HOST$2" ] && [ -f "$HOST$CACHE/$1.sha256" ] &&
    [ "$(sha256sum <"$HOST$2" | cut -c1-64)" = "$(head -c64 "$HOST$CACHE/$1.sha256" | tr A-F a-f)" ]
}

binary_is_current() { [ "$(version_of "$1")" = "$V" ]; }

binary_fetch() {
  local from
  if matches "$1" "$CACHE/$1"; then return; fi
  from=$V/bin/linux/$(architecture)/$1
  need_room "$CACHE" 150
  log "Fetching $MIRROR/$from"
  get "$from.sha256" "$CACHE/$1.sha256"
  get "$from" "$CACHE/$1"
  matches "$1" "$CACHE/$1" || {
    rm -f "$HOST$CACHE/$1"
    refuse "$MIRROR/$from does not match its checksum, so it was not installed. Fix the mirror."
  }
  binary_unpack "$1"
  rm -f "$HOST$(beside "$FILE")"
}

# Puts the new program beside the old, where programs are known to run: /var may be mounted noexec.
binary_unpack() {
  local new
  new=$(beside "$FILE")
  rm -f "$HOST$new"
  cp "$HOST$CACHE/$1" "$HOST$new"
  matches "$1" "$new" || fail "$new does not match its checksum. Check the node's disk."
  chmod 755 "$HOST$new"
  [ "$(version_of "$1" "$new")" = "$V" ] || {
    rm -f "$HOST$new" "$HOST$CACHE/$1"
    refuse "The $1 at $MIRROR is not $V, or does not run on this node. Fix the mirror."
  }
}

binary_install() {
  if ! binary_is_current "$1"; then
    binary_unpack "$1"
    settle "$FILE"
  fi
  if host_has restorecon; then on_host restorecon "$FILE" || warn "$FILE keeps its folder's SELinux label."; fi
}
