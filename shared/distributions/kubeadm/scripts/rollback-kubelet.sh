# shellcheck shell=busybox
# Step: returns the kubelet. kubeadm does not run, since it would write the configuration of a newer control plane.
read_service
note_restart
disarm
$USES_SAVED || fetch kubeadm kubelet kubectl
record rollback-kubelet false
if $USES_SAVED; then put_back ''; else replace kubectl kubelet kubeadm; fi
inspect kubelet
if [ "$KIND" != binary ]; then repoint_repositories; fi
if [ -e "$HOST$RESTART_DUE" ]; then
  restart_service
  rm "$HOST$RESTART_DUE"
fi
record rollback-kubelet true
# Also the release's download: it may be built again under the same version.
prune_cache true
log "The kubelet is $V."
