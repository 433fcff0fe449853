# shellcheck shell=busybox
# Each package manager has these functions, with its name before them: list, refresh, download, install and due.

# Kubernetes' packages and the container runtime change only with an upgrade that drains the node.
PROTECTED='kubelet* kubeadm* kubectl* kubernetes* cri-tools* cni cni-plugin* containernetworking-plugins* k3s* rke2* k0s*
  etcd* containerd* cri-o* cri-dockerd* runc crun crun-* conmon* docker* moby* runsc kata-containers*
  nvidia-container* libnvidia-container*'
# transactional-update shows /var/cache to the new snapshot, and not /var/lib.
CACHE=$(real /var/cache/fleetroll-os)

left_alone() { log "$PROTECTED ${OS_EXCLUDE:-}" | tr -s ' ' '\n' | grep .; }

# Adds the names that it reads to /tmp/kept, and leaves in /tmp/more those that were not there yet.
not_kept() {
  awk 'FILENAME == "/tmp/kept" { known[$0]; next } !($0 in known) { known[$0]; print }' /tmp/kept - >/tmp/more
  cat /tmp/more >>/tmp/kept
}

refresh_failed() { fail "Could not refresh the repositories ($(reason)). Fix the repository, or disable it on the node."; }
download_failed() { fail "Could not download the updates ($(reason)). Check the node's repositories and its free space."; }
install_failed() { fail "Could not install the updates ($(reason)). Fix the node's packages, or add one to os.exclude."; }
query_failed() { fail "Could not work out the updates ($(reason)). Fix the node's packages."; }
no_security_data() {
  refuse "The node's repositories do not say which updates are for security. Add one that does, or set os.updates to all."
}

is_read_only() { ! on_host sh -c '[ -w /usr ]'; }

# A node may have another family's manager too, with which nothing was installed.
find_manager() {
  if host_has transactional-update && is_read_only; then
    log transactional
  elif host_has apt-get && [ -s "$(reach /var/lib/dpkg/status)" ]; then
    log apt
  elif host_has zypper && grep -qsi '^ID.*suse' "$(reach /etc/os-release)"; then
    log zypper
  elif host_has dnf || host_has yum; then
    log dnf
  elif host_has zypper; then
    log zypper
  fi
}
MANAGER=$(find_manager)

check_node() {
  [ "$OS_REBOOT" = never ] || need_systemd
  [ "$OS_UPDATES" != none ] || return 0
  [ -n "$MANAGER" ] ||
    refuse "The node has none of apt, dnf, yum, zypper and transactional-update. Leave it out, or set os.updates to none."
  if [ "$MANAGER" != transactional ] && is_read_only; then
    refuse "The node's /usr is read-only, so packages cannot be installed. Leave it out, or set os.updates to none."
  fi
  mkdir -p "$HOST$CACHE"
}
