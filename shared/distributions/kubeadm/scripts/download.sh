# shellcheck shell=busybox
# Step: fetches all that the other steps will install. It changes nothing that runs.
RUNNING=$(version_of kubelet)
if is_newer "$RUNNING" "$V"; then
  log "The kubelet is already $RUNNING, so nothing of $V is needed."
  exit 0
fi
check_node
if [ "$NODE_ROLE" = server ]; then check_etcd; fi

# At most one download is kept for each minor that lies ahead.
is_stale() { [ "$1" != "$V" ] && { ! is_newer "$1" "$RUNNING" || [ "${1#v1."$MINOR".}" != "$1" ]; }; }
prune_cache is_stale
fetch kubeadm kubelet kubectl

if [ "$NODE_ROLE" = server ]; then
  mkdir -p "$HOST$CACHE"
  inspect kubeadm
  NEW=$KUBEADM
  if ! "${KIND}_is_current" kubeadm; then
    NEW=$(beside "$KUBEADM")
    trap 'rm -f "$HOST$NEW"' EXIT
    "${KIND}_unpack" kubeadm
    chmod 755 "$HOST$NEW"
  fi
  pull_images "$NEW"
fi
log "$V is ready to install."
