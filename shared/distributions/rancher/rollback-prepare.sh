# shellcheck shell=busybox
# Step: has the version to return to ready on the node. It changes nothing that runs.
if ! is_installed; then
  is_writable "${PROGRAM%/*}" || refuse "$PROGRAM cannot be replaced, since its folder is read-only. Make it writable."
  if ! $USES_SAVED; then
    if ! is_cached; then
      [ -f "/opt/$DISTRIBUTION" ] || not_at_hand
      rm -rf "$HOST$CACHE"
      needed=$(($(stat -Lc %s "/opt/$DISTRIBUTION") * 2 / 1048576 + 100))
      has_room "$STATE" "$needed" || refuse "The rollback needs $needed MiB in $STATE. Make room there."
      mkdir -p "$HOST$CACHE"
      cp "/opt/$DISTRIBUTION" "$HOST$CACHE/"
      (cd /opt && sha256sum "$DISTRIBUTION") >"$HOST$CACHE/sums"
      sync "$HOST$CACHE"/*
    fi
    unpack
    rm "$HOST$NEW"
  fi
fi
log "$V is ready to install."
