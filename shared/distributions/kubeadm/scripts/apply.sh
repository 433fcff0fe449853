# shellcheck shell=busybox
# Step: upgrades the first control-plane node, and the cluster's configuration.
prepare_server apply
case $V in
  *-rc.*) set -- --allow-release-candidate-upgrades ;;
  *-*) set -- --allow-experimental-upgrades ;;
  *) set -- ;;
esac
# This Job already shows that Jobs run, and kubeadm's own test Job fails on taints and slow nodes.
run_kubeadm upgrade apply "$V" --yes --ignore-preflight-errors=CreateJob "$@"
record apply true
log "The control plane of this node is $V."
