# shellcheck shell=busybox
check_node
if [ "$OS_UPDATES" != none ]; then
  "${MANAGER}_refresh"
  "${MANAGER}_download"
  log "The updates are ready to be installed."
fi
