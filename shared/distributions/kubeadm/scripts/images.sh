# shellcheck shell=busybox
# Pulls the control plane's images on a server. Those already there are not pulled, so an air-gapped node passes.

# Without kubectl, the API server's own image tells the registry, and nothing tells which other images are overridden.
write_image_config() {
  local image api=v1beta4
  [ "$MINOR" -ge 31 ] || api=v1beta3
  if $EXACT; then
    grep -v '^kubernetesVersion:' /tmp/cluster
    api=$(sed -n 's,^apiVersion: kubeadm.k8s.io/,,p' /tmp/cluster)
  else
    image=$(manifest_field kube-apiserver image)
    printf 'apiVersion: kubeadm.k8s.io/%s\nkind: ClusterConfiguration\nimageRepository: "%s"\n' "$api" "${image%/*}"
  fi
  # The address is never used. Without one, kubeadm would want a default route.
  printf '\nkubernetesVersion: %s\n---\napiVersion: kubeadm.k8s.io/%s\nkind: InitConfiguration\n' "$V" "$api"
  printf 'localAPIEndpoint: {advertiseAddress: 192.0.2.1}\nnodeRegistration: {name: node, criSocket: "%s"}\n' "$SOCKET"
}

list_images() {
  write_image_config >"$HOST$CACHE/images.yaml"
  on_host "$1" config images list --config "$CACHE/images.yaml" >/tmp/images 2>/tmp/said
}

has_image() {
  if host_has crictl; then
    on_host crictl -r "$SOCKET" -i "$SOCKET" inspecti "$1" >/dev/null 2>&1
  else
    on_host ctr -a "${SOCKET#unix://}" -n k8s.io images ls -q 2>/dev/null | grep -qxF -e "$1" -e "docker.io/$1"
  fi </dev/null
}

# Both methods go through the runtime, which knows the node's mirrors and logins.
pull_image() {
  if host_has crictl; then
    try crictl -r "$SOCKET" -i "$SOCKET" pull "$2"
  else
    try "$1" config images pull --config "$CACHE/images.yaml" || has_image "$2"
  fi
}

pull_images() {
  local image problem
  if [ "$(version_of kubeadm "$1")" != "$V" ]; then
    warn "kubeadm could not be taken out of its package, so it will pull its images when it runs."
    return
  fi
  SOCKET=$({
    cat /tmp/flags/running
    node_file /var/lib/kubelet/instance-config.yaml
    node_file /var/lib/kubelet/config.yaml
    log unix:///var/run/containerd/containerd.sock
  } | grep -Eo 'unix://[^ "]+' | head -n1)
  EXACT=false
  if [ -n "$KUBECTL" ] && on_host "$KUBECTL" --kubeconfig "$KUBERNETES/admin.conf" --request-timeout 30s -n kube-system \
    get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}' >/tmp/cluster; then
    EXACT=true
    if [ "$MINOR" -ge 37 ] && sed -n '/^etcd:/,/^[a-z]/p' /tmp/cluster | grep -q experimental-; then
      refuse "The etcd of 1.37 does not start with --experimental-* flags. Remove them from etcd.local.extraArgs in kubeadm-config."
    fi
  fi
  # A kubeadm that is some minors ahead may no longer read today's configuration.
  list_images "$1" || { EXACT=false && list_images "$1"; } ||
    fail "kubeadm $V could not list its images ($(reason)). Check the ConfigMap kubeadm-config."
  while read -r image; do
    if has_image "$image"; then continue; fi
    if [ "$(manifest_field kube-apiserver imagePullPolicy)" = Never ]; then
      problem="$image is not on the node, whose imagePullPolicy is Never. Import it."
      set -- "$1" refuse
    else
      if pull_image "$1" "$image"; then continue; fi
      problem="Could not pull $image ($(reason)). Add it to the registry, or import it on the node."
      set -- "$1" fail
    fi
    case $EXACT:${image##*/} in true:* | *:kube-apiserver:* | *:kube-controller-manager:* | *:kube-scheduler:*)
      if host_has crictl || host_has ctr; then "$2" "$problem"; fi ;;
    esac
    warn "$problem"
  done </tmp/images
}
