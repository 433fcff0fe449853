# shellcheck shell=busybox
# Saves what an upgrade replaces. $FOUND is the version of $PROGRAM. The distribution gives `files_to_save`, which prints
# a program's name and a path on each line, `upgrade_has_begun`, and `save_more FOLDER`.

# Runs a function that may fail or refuse, and sets $PROBLEM to its last line if it does. Never call it in a condition,
# where the shell would ignore the function's errors.
attempt() {
  set +e
  (set -e; "$@") >/tmp/attempt 2>&1
  ATTEMPT_STATUS=$?
  set -e
  cat /tmp/attempt
  PROBLEM=
  [ "$ATTEMPT_STATUS" -eq 0 ] || PROBLEM=$(tail -n 1 /tmp/attempt | grep . || log "$1 ended with $ATTEMPT_STATUS.")
}

saved_is_current() {
  local path
  cmp -s /tmp/list "$HOST$SAVED/list" || return
  while read -r _ path; do cmp -s "$HOST$path" "$HOST$SAVED/files$path" || return; done </tmp/list
}

copy_to_saved() {
  local path new="$HOST$SAVED.new" needed=100
  while read -r _ path; do needed=$((needed + $(stat -c %s "$HOST$path") / 1048576)); done </tmp/list
  has_room "$STATE" "$needed" || fail "Saving $FOUND needs $needed MiB in $STATE. Make room there."
  # Repository settings and the kubelet's configuration may hold logins.
  mkdir -m 700 "$new" || fail "$STATE cannot be written. Make it writable."
  trap 'rm -rf "$HOST$SAVED.new"' EXIT
  while read -r _ path; do
    mkdir -p "$new/files${path%/*}"
    cp -p "$HOST$path" "$new/files$path"
  done </tmp/list
  cat /tmp/list >"$new/list"
  log "$FOUND" >"$new/version"
  { log '#!/bin/sh'; put_back_script; } >"$new/put-back.sh"
  chmod 700 "$new/put-back.sh"
  save_more "$new"
  (cd "$new" && find . -type f | sort | while read -r path; do sha256sum "$path" || exit; done) >/tmp/sums
  cat /tmp/sums >"$new/sums"
  find "$new" -exec sync {} +
  if [ -e "$HOST$SAVED" ]; then mv "$HOST$SAVED" "$HOST$SAVED.old"; fi
  mv "$new" "$HOST$SAVED"
  sync "$HOST$STATE"
  rm -rf "$HOST$SAVED.old"
}

save() {
  local kept from="${FROM_VERSION:-$FOUND}"
  recover_saved
  kept=$(saved_version)
  if [ -z "$FOUND" ] || [ "$FOUND" = "$KUBERNETES_VERSION" ] ||
    { same_version "$kept" "$from" && ! same_version "$FOUND" "$from"; }; then
    # An earlier try has replaced the program, so only what that try saved is the old version.
    if [ "$kept" = "$KUBERNETES_VERSION" ] || ! same_version "$kept" "$from" || ! saved_is_intact; then
      fail "$PROGRAM is already ${FOUND:-broken}, so the version before it cannot be saved."
    fi
  else
    files_to_save >/tmp/list
    if [ "$kept" != "$FOUND" ] || ! { upgrade_has_begun || saved_is_current; } || ! saved_is_intact; then copy_to_saved; fi
  fi
  log "$(saved_version) is saved in $SAVED."
}
