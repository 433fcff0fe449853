# shellcheck shell=busybox
# Step: upgrades the kubelet, and kubectl. On a server, kubeadm has already written the kubelet's configuration.
refuse_downgrade "The kubelet" "$(version_of kubelet)"
check_node
if [ "$NODE_ROLE" = worker ]; then fetch kubeadm; fi
fetch kubelet kubectl
record kubelet false
if [ "$NODE_ROLE" = worker ]; then
  replace kubeadm
  record kubelet false
  run_kubeadm upgrade node
fi
replace kubectl kubelet
inspect kubelet
if [ "$KIND" != binary ]; then repoint_repositories; fi

# Always restart, since an earlier try may have been killed just before this. The pod outlives its kubelet.
try systemctl daemon-reload || fail "systemd could not reload ($(reason)). See journalctl on the node."
try systemctl restart kubelet || fail "The kubelet did not restart ($(reason)). See journalctl -u kubelet on the node."
record kubelet true
is_installed() { ! is_newer "$1" "$V"; }
prune_cache is_installed
log "The kubelet is $V."
