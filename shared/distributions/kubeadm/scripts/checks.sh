# shellcheck shell=busybox
# What would stop the new kubelet, or kubeadm, halfway.
KUBEADM_FLAGS=/var/lib/kubelet/kubeadm-flags.env

node_file() { cat "$HOST$(real "$1")" 2>/dev/null || true; }
has_flag() { grep -v '^[[:space:]]*[#;]' | tr _ - | grep -Eq -- "--$1([^a-z-]|\$)"; }

# All that the kubelet's flags may come from, as files under /tmp/flags whose first line says which.
gather_flags() {
  local file pid count=0
  mkdir -p /tmp/flags
  { log "kubelet.service or a drop-in"; cat /tmp/unit; } >/tmp/flags/0
  sed -n 's/^[[:space:]]*EnvironmentFile *= *-\{0,1\}//p' /tmp/unit | while read -r file; do
    count=$((count + 1))
    { log "$file"; node_file "$file"; } >"/tmp/flags/$count"
  done
  pid=$(on_host systemctl show -p MainPID kubelet | tr -cd 0-9)
  { log "the running kubelet's arguments"; tr '\0' '\n' <"/proc/$pid/cmdline" || true; } >/tmp/flags/running 2>/dev/null
}

# From a minor on, some flags are refused.
rejects() {
  local from="$1" flag file place
  shift
  [ "$MINOR" -ge "$from" ] || return 0
  for flag; do
    for file in /tmp/flags/*; do
      has_flag "$flag" <"$file" || continue
      place=$(head -n1 "$file")
      # kubeadm takes this one out of its own file, and so out of the next kubelet's arguments.
      if [ "$flag" = pod-infra-container-image ]; then
        case $place in "$KUBEADM_FLAGS" | "the running"*) continue ;; esac
      fi
      refuse "The kubelet of 1.$from and later does not start with --$flag, which is in $place. Remove it, and restart the kubelet."
    done
  done
}

check_node() {
  case $KUBEADM_PATCHES in
    "") ;;
    /*) [ -d "$HOST$(real "$KUBEADM_PATCHES")" ] ||
      refuse "The node has no folder $(log "$KUBEADM_PATCHES" | tr -d '[:cntrl:]'). Put it on every node, or remove kubernetes.patches." ;;
    *) refuse "kubernetes.patches is a folder on each node. Write its whole path, starting with /." ;;
  esac
  if [ "$MINOR" -ge 35 ] && has_cgroup_v1; then
    refuse "The node uses cgroup v1, which kubeadm and the kubelet refuse from 1.35. Boot it with systemd.unified_cgroup_hierarchy=1."
  fi
  gather_flags
  rejects 31 keep-terminated-pod-volumes iptables-drop-bit iptables-masquerade-bit
  rejects 34 cloud-config register-schedulable
  rejects 35 pod-infra-container-image
  rejects 37 application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace \
    enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval \
    log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host \
    storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
}

refuse_downgrade() {
  if is_newer "$2" "$V"; then refuse "$1 is already $2, and $V would be a downgrade. Choose $2 or later."; fi
}
