# shellcheck shell=busybox
# Step: returns this node's control plane to an earlier patch of its minor.
need_api_server
is_same_minor ||
  refuse "The control plane is $(control_plane_version), and cannot go back to another minor. Restore the snapshot from before the upgrade."
check_node
check_etcd
has_saved_kubeadm || fetch kubeadm
record rollback-apply false
if has_saved_kubeadm; then put_back kubeadm; else replace kubeadm; fi
# A kubeadm of the same version needs no --force for a lower patch. The release may have left another server NotReady.
kubeadm_apply --etcd-upgrade=false --ignore-preflight-errors=CreateJob,ControlPlaneNodesReady
record rollback-apply true
log "The control plane of this node is $V."
