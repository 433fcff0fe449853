# shellcheck shell=busybox
# Step: upgrades a further control-plane node to the version in the cluster's configuration.
prepare_server control-plane
run_kubeadm upgrade node
# kubeadm takes the version from the cluster, and succeeds whichever that is. A digest alone tells no version.
case $(api_server_version):$(manifest_field kube-apiserver image) in
  "$V":* | :*@sha256:*) ;;
  *) refuse "kubeadm left the API server at $(manifest_field kube-apiserver image). Set kubernetesVersion in the ConfigMap kubeadm-config to $V, and check the patches." ;;
esac
record control-plane true
log "The control plane of this node is $V."
