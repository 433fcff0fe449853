# shellcheck shell=dash
# put-back.sh [NAME]: puts the saved programs back, or only the named one, with their settings. It restarts nothing.
ONLY=${1:-}

is_chosen() { [ -z "$ONLY" ] || [ "$ONLY" = "$1" ]; }

# Installing lifts a hold. The upgrade notes holds in the same file, so either finishes what the other began.
put_back_deb() {
  # shellcheck disable=SC2016
  case $(dpkg-query -W -f '${Status} ${Version}' "$1") in *" ok installed $2-"*) return ;; esac
  if [ ! -e "$STATE/held" ]; then
    apt-mark showhold >"$STATE/.held.fleetroll" || return
    settle "$STATE/.held.fleetroll" "$STATE/held"
  fi
  limited 600 env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --force-hold -i "$3"
}

restore_holds() {
  local name
  [ -e "$STATE/held" ] || return 0
  while read -r name; do apt-mark hold "$name" </dev/null >/dev/null || return; done <"$STATE/held"
  rm "$STATE/held"
}

# The node may be offline.
versionlock() { limited 120 "$(command -v dnf || command -v yum)" -q '--disablerepo=*' versionlock "$@"; }

put_back_rpm() {
  if rpm -q "$1-$2" >/dev/null && [ "$(rpm -q "$1" | grep -c .)" -eq 1 ]; then return; fi
  if versionlock list 2>/dev/null | grep -Eq "(^|:|name: )$1(-[0-9]|\$)"; then
    true >"$STATE/locked-$1"
    sync "$STATE"
  fi
  limited 600 rpm -U --oldpackage --replacepkgs "$3"
}

move_lock() {
  [ -e "$STATE/locked-$1" ] || return 0
  versionlock delete "$1" || versionlock delete "*:$1-[0-9]*" || true
  versionlock add "$1" && rm "$STATE/locked-$1"
}

put_back_packages() {
  local name version kind package
  [ -e "$SAVED/programs" ] || return 0
  while read -r name version kind; do
    if [ "$kind" = binary ] || ! is_chosen "$name"; then continue; fi
    package=$SAVED/packages/$name.$kind
    if [ ! -f "$package" ] || ! "put_back_$kind" "$name" "$(log "${version#v}" | tr - '~')" "$package" </dev/null; then
      log "warning: only the file of $name is put back, so its package may be on record with another version."
    fi
    move_lock "$name" </dev/null || log "warning: the version of $name could not be locked again. Lock it by hand."
  done <"$SAVED/programs"
  restore_holds || log "warning: the packages in $STATE/held could not be held again. Hold them by hand."
}

put_back_files() {
  local name path new
  while read -r name path; do
    is_chosen "$name" || continue
    if ! cmp -s "$SAVED/files$path" "$path" 2>/dev/null; then
      new=${path%/*}/.${path##*/}.fleetroll
      mkdir -p "${path%/*}"
      rm -f "$new"
      cp -p "$SAVED/files$path" "$new"
      settle "$new" "$path"
      log "Put back $path."
    fi
    if host_has restorecon; then restorecon "$path" || true; fi
  done <"$SAVED/list"
}

put_back_links() {
  local target link
  [ -e "$SAVED/links" ] || return 0
  while read -r target link; do
    [ ! -e "$target" ] || ln -sfn "$target" "$link" || log "warning: $link still leads to the newer build."
  done <"$SAVED/links"
}

umask 022
if [ -n "$ONLY" ] && ! grep -q "^$ONLY " "$SAVED/list"; then
  log "No program named $ONLY is saved. See $SAVED/list." >&2
  exit 1
fi
if [ "${CHECKED:-}" != true ] && ! saved_is_intact; then
  log "The copy in $SAVED is damaged, so nothing was put back. Install the old version by hand." >&2
  exit 1
fi
put_back_packages
put_back_files
put_back_links
log "${ONLY:-The node} is back at $(cat "$SAVED/version") on disk. Nothing was restarted."
