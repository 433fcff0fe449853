# shellcheck shell=busybox
# What comes before kubeadm on a control-plane node.

# kubeadm moves a manifest to its backup, and then the new one in. Killed in between, it leaves none.
restore_manifests() {
  local name backup tries=0
  backup=$KUBERNETES/tmp/$(backups backup-manifests | head -n1)
  for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do
    if [ -e "$HOST$MANIFESTS/$name.yaml" ] || [ ! -f "$HOST$backup/$name.yaml" ]; then continue; fi
    # An etcd that has since moved off the node stays away.
    if [ "$name" = etcd ] && [ -e "$HOST$backup/kube-apiserver.yaml" ] &&
      ! hosts_of "$(manifest_flag kube-apiserver etcd-servers)" | grep -qx loopback; then continue; fi
    log "Restoring $name.yaml from $backup."
    cp -p "$HOST$backup/$name.yaml" "$HOST$(beside "$MANIFESTS/$name.yaml")"
    settle "$MANIFESTS/$name.yaml"
    tries=30
  done
  # kubeadm does not wait for an API server that is starting, and kubectl may be absent.
  while [ "$tries" -gt 0 ] && ! on_host "$KUBEADM" token list >/dev/null 2>&1; do
    tries=$((tries - 1))
    sleep 5
  done
}

need_api_server() {
  restore_manifests
  [ -e "$HOST$MANIFESTS/kube-apiserver.yaml" ] ||
    refuse "$MANIFESTS has no kube-apiserver.yaml, and kubeadm has no backup of it. Restore it."
}
