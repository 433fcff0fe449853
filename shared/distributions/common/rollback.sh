# shellcheck shell=busybox
# What every distribution's rollback shares.
RESTART_DUE=$STATE/restart-due

recover_saved
USES_SAVED=false
if same_version "$(saved_version)" "$KUBERNETES_VERSION"; then
  if saved_is_intact; then USES_SAVED=true; else log "The copy in $SAVED is damaged, and is not used."; fi
fi

# put_back NAME: all programs, if the name is empty.
put_back() {
  on_host CHECKED=true sh "$SAVED/put-back.sh" "$1" </dev/null ||
    fail "The saved $KUBERNETES_VERSION could not be put back. Check the node's disk."
}

# Noted on disk before anything is replaced, so that a second try still knows. A revert may have been cut short too.
note_restart() {
  if ! same_version "$(program_version "$PROGRAM")" "$KUBERNETES_VERSION" || runs_replaced_file || [ "$ACTIVE" = failed ] ||
    { [ -e "$HOST$REVERT_STATE/settings" ] && [ -e "$HOST$STATE/reverted" ]; }; then
    touch "$HOST$RESTART_DUE"
    sync "$HOST$STATE"
  fi
}
