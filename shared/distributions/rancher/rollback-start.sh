# shellcheck shell=busybox
# A rollback takes the lock before it looks at the saved version.
log "$KUBERNETES_VERSION" | grep -Eqx 'v1\.[0-9]+\.[0-9]+(-rc[0-9]+)?\+(k3s|rke2r)[0-9]+' ||
  refuse "$DISTRIBUTION has no version $SYSTEM_UPGRADE_PLAN_LATEST_VERSION. Install the old version by hand."
take_lock || refuse "$STATE cannot be written. Make it writable."
find_service
