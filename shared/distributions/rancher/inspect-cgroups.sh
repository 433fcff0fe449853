# shellcheck shell=sh
# The kubelet of 1.35 does not start on cgroup v1 unless it is told to, and neither k3s nor RKE2 tells it.

# Sets $settings, and $drop_ins to the kubelet's folder of them. Both programs wipe their flags from /proc.
find_settings() {
  config=/etc/rancher/$DISTRIBUTION/config.yaml drop_ins=
  for process in $(distribution_processes) $(processes kubelet); do
    is_of_node "$process" || continue
    program=$(on_host readlink "$process/exe") || continue
    case $program in
      */kubelet | */kubelet\ *) drop_ins=$(flag "$(words_of "$process/cmdline")" config-dir) ;;
      */data/*/bin/k3s*) config=$(config_file "$process") drop_ins=${program%/data/*}/agent/etc/kubelet.conf.d ;;
      */"$DISTRIBUTION"*) config=$(config_file "$process") ;;
    esac
  done
  settings=$(configuration "$config")
  data=$(values "$settings" '[.]data-dir' | tail -n 1)
  drop_ins=${drop_ins:-${data:-/var/lib/rancher/$DISTRIBUTION}/agent/etc/kubelet.conf.d}
}

# The kubelet's arguments, as the next start will find them. A later file replaces the list, unless its key ends in a plus.
kubelet_flags() {
  log "$settings" | awk -F '\t' '
    $1 ~ /^\.kubelet-arg(\.0)?$/ { words = "" }
    $1 ~ /^\.kubelet-arg\+?(\.[0-9]+)?$/ { sub(/^-*/, "--", $2); words = words $2 "\n" }
    END { printf "%s", words }'
}

# The distribution rewrites its own drop-in at each start.
drop_ins_in() {
  (cd "$(reach "$1")" 2>/dev/null && find . -name '*.conf' ! -name "00-$DISTRIBUTION-defaults.conf") | sort |
    while read -r file; do log "$1/$file"; done
}

# Prints each value of failCgroupV1, the one that counts last.
cgroup_settings() {
  words=$(kubelet_flags)
  {
    flag "$words" config
    for folder in "$(flag "$words" config-dir)" "$drop_ins"; do
      if [ -n "$folder" ]; then drop_ins_in "$folder"; fi
    done
  } | grep . | while read -r file; do values "$(flatten_file "$file" 2>/dev/null)" '[.]failCgroupV1'; done
  flag "$words" fail-cgroupv1
}

if has_cgroup_v1; then
  find_settings
  cgroup_settings | grep . | tail -n 1 | grep -qix false ||
    refuse "The node uses cgroup v1, on which the kubelet does not start from 1.35. Boot it with systemd.unified_cgroup_hierarchy=1, or give the kubelet failCgroupV1: false, in a KubeletConfiguration file such as $drop_ins/50-cgroup-v1.conf"
fi
