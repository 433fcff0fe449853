# shellcheck shell=busybox
# Only for the steps that set the version of the whole cluster.

# kubeadm_apply FLAG...
kubeadm_apply() {
  case $V in
    *-rc.*) set -- "$@" --allow-release-candidate-upgrades ;;
    *-*) set -- "$@" --allow-experimental-upgrades ;;
  esac
  run_kubeadm upgrade apply "$V" --yes "$@"
}
