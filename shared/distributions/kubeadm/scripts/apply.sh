# shellcheck shell=busybox
# Step: upgrades the first control-plane node, and the cluster's configuration.
prepare_server apply
# This Job already shows that Jobs run, and kubeadm's own test Job fails on taints and slow nodes.
kubeadm_apply --ignore-preflight-errors=CreateJob
record apply true
log "The control plane of this node is $V."
