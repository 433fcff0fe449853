# shellcheck shell=busybox
# Step: has the version to return to ready on the node. It changes nothing that runs.
$USES_SAVED || fetch kubeadm kubelet kubectl
if [ "$NODE_ROLE" = server ] && is_same_minor && [ "$(api_server_version)" != "$V" ]; then
  has_saved_kubeadm || fetch kubeadm
  mkdir -p "$HOST$CACHE"
  gather_flags
  inspect kubeadm
  NEW=$(beside "$KUBEADM")
  trap 'rm -f "$HOST$(beside "$KUBEADM")"' EXIT
  if binary_is_current kubeadm; then
    NEW=$KUBEADM
  elif has_saved_kubeadm; then
    cp "$HOST$SAVED/files$(sed -n 's/^kubeadm //p' "$HOST$SAVED/list")" "$HOST$NEW"
    chmod 755 "$HOST$NEW"
  else
    "${KIND}_unpack" kubeadm
    chmod 755 "$HOST$NEW"
  fi
  pull_images "$NEW"
fi
log "$V is ready to install."
