# shellcheck shell=busybox
# What both of a control-plane node's upgrade steps begin with.
prepare_server() {
  need_api_server
  refuse_downgrade "The API server" "$(api_server_version)"
  check_node
  check_etcd
  fetch kubeadm
  save_before_kubeadm
  record "$1" false
  replace kubeadm
  record "$1" false
}
