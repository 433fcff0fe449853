# shellcheck shell=sh
# Takes a snapshot of the datastore on this server, verifies it, and only then deletes old ones.
if [ "$DISTRIBUTION" = kubeadm ]; then snapshot_kubeadm; else snapshot_rancher; fi
