# shellcheck shell=busybox
# Running kubeadm, and tidying up after it.

# kubeadm's folders of one kind, newest first. It chooses their names, which have no spaces.
backups() { (cd "$HOST$KUBERNETES/tmp" && ls -dt "kubeadm-$1"*) 2>/dev/null || true; }

KUBELET_CONFIG=/var/lib/kubelet/config.yaml
OLD_KUBELET_CONFIG=$STATE/kubelet-config-before-$V.yaml

# Each line that sets something, after the name of its top-level setting. kubeadm writes what is unset as a zero.
kubelet_settings() {
  node_file "$1" | tr -d "\"'\r" | sed -E 's/(^|[[:space:]])#.*//' | awk '
    /^[A-Za-z]+:/ { name = substr($1, 1, index($1, ":") - 1) }
    { gsub(/[[:space:]]/, "") }
    name && $0 && !/:(0s?|\{\}|\[\]|null)?$/ { print name, $0 }'
}

# A later try leaves the first one's copy, since kubeadm may have written the file by then.
copy_kubelet_config() {
  if [ -e "$HOST$OLD_KUBELET_CONFIG" ] || [ ! -f "$HOST$(real "$KUBELET_CONFIG")" ]; then return; fi
  (umask 077; node_file "$KUBELET_CONFIG" >"$HOST$(beside "$OLD_KUBELET_CONFIG")")
  settle "$OLD_KUBELET_CONFIG"
}

# The copy stays only if it has what the new file lacks. kubeadm's own is pruned after two more runs.
compare_kubelet_config() {
  local changed
  { log "-"; kubelet_settings "$KUBELET_CONFIG"; } >/tmp/settings
  changed=$(kubelet_settings "$OLD_KUBELET_CONFIG" | grep -vxFf /tmp/settings | cut -d' ' -f1 | sort -u | xargs)
  if [ -z "$changed" ]; then
    rm -f "$HOST$OLD_KUBELET_CONFIG"
  else
    warn "kubeadm has changed or dropped these settings in $KUBELET_CONFIG: $changed. The old file is $OLD_KUBELET_CONFIG. Put what must stay in the ConfigMap kubelet-config, or in a patch."
  fi
}

run_kubeadm() {
  copy_kubelet_config
  try "$KUBEADM" "$@" ${KUBEADM_PATCHES:+"--patches=$KUBEADM_PATCHES"} ||
    fail "kubeadm failed: $(reason). The Job's log has the rest."
  compare_kubelet_config
  # Only now, since the tries that fail must not push out the backup from before the first.
  for kind in backup-etcd backup-manifests kubelet-config upgraded-manifests; do
    backups "$kind" | tail -n +3 | while read -r old; do rm -rf "$HOST$KUBERNETES/tmp/$old"; done
  done
}
