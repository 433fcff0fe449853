# shellcheck shell=sh
# rke2-upgrade replaces only the program. Its package and its repository would stay behind, and an update of the node's
# packages would then put an older RKE2 back.

running_program() {
  for process in $(distribution_processes); do
    is_of_node "$process" || continue
    program=$(on_host readlink "$process/exe") || continue
    program=${program% (deleted)}
    case $program in */rke2) log "$program" && return ;; esac
  done
  log /usr/bin/rke2
}

settings_in() { for file; do grep -sv '^[[:space:]]*#' "$(reach "$file")" || true; done; }

# Prints the names, or patterns, that dnf, yum and zypper leave out of updates.
held_packages() {
  settings_in /etc/dnf/dnf.conf /etc/yum.conf | sed -nE 's/^exclude(pkgs)?[[:space:]]*=//p' | tr -s ', \t' '\n'
  settings_in /etc/dnf/plugins/versionlock.list /etc/yum/pluginconf.d/versionlock.list | sed -E 's/^[0-9]+://; s/-[0-9].*//'
  settings_in /etc/dnf/versionlock.toml | sed -nE 's/^name *= *"(.*)"/\1/p'
  settings_in /etc/zypp/locks | sed -n 's/^solvable_name: *//p'
}

is_held() {
  held_packages | {
    while read -r pattern; do
      # shellcheck disable=SC2254
      case $1 in $pattern) exit 0 ;; esac
    done
    exit 1
  }
}

if package=$(on_host rpm -qf --qf '%{NAME}' "$(running_program)" 2>/dev/null) && ! is_held "$package"; then
  refuse "RKE2 came from the rpm $package, and rke2-upgrade replaces only its program, so an update of packages could put an older one back. Add rke2-common, rke2-server and rke2-agent to exclude= in /etc/dnf/dnf.conf (on SUSE: zypper addlock), or upgrade the packages with a Plan that runs a command of your own."
fi
