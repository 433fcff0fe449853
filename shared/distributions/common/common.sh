# shellcheck shell=sh
# What every node script starts with. It runs under busybox, with the node's root folder at /host.
set -eu
umask 022
HOST=/host
HOST_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin

log() { printf '%s\n' "$*"; }

# The last line is shown as the reason. A Job that fails is tried again; one that refuses is not.
fail() { log "$*" >&2; exit 1; }
refuse() { log "$*" >&2; exit 65; }

# Runs one of the node's programs, with none of the pod's variables. NAME=VALUE may come first.
on_host() {
  chroot "$HOST" /usr/bin/env -i PATH="$HOST_PATH" HOME=/root LC_ALL=C SYSTEMD_IGNORE_CHROOT=1 "$@"
}

# Prints where the node has a program.
host_program() {
  # shellcheck disable=SC2016
  on_host sh -c 'command -v "$1"' sh "$1"
}

host_has() { host_program "$1" >/dev/null; }

# Prints a path of the node with every link followed, also where its end does not exist. Below $HOST an absolute link
# would lead into the pod, and a node's own readlink may be busybox's, which cannot do this.
real() (
  known='' rest=$1 links=0
  while [ -n "$rest" ]; do
    name=${rest%%/*}
    rest=${rest#"$name"}
    rest=${rest#/}
    if [ "$name" = .. ]; then
      known=${known%/*}
    elif [ -z "$name" ] || [ "$name" = . ]; then
      continue
    elif [ -L "$HOST$known/$name" ] && [ $((links += 1)) -le 40 ]; then
      target=$(readlink "$HOST$known/$name")
      case $target in /*) known= ;; esac
      rest=$target/$rest
    else
      known=$known/$name
    fi
  done
  log "${known:-/}"
)

# Prints the path by which this pod reaches a file of the node.
reach() { log "$HOST$(real "$1")"; }

# Prints the /proc folder of each process whose name matches.
processes() { grep -lsxE "$1" /proc/[0-9]*/comm | sed 's|/comm$||'; }

# With --log, or as process 1, k3s runs itself again as /proc/self/exe, and is then named after that.
distribution_processes() { processes "$DISTRIBUTION.*|exe"; }

# A process with another root folder belongs to a cluster inside a container.
is_of_node() { [ "$1/root" -ef "$HOST" ]; }

words_of() { tr '\0' '\n' 2>/dev/null <"$1" || true; }

has_cgroup_v1() { [ -d "$HOST/sys/fs/cgroup/memory" ] && [ ! -e "$HOST/sys/fs/cgroup/cgroup.controllers" ]; }
