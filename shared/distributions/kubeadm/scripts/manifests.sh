# shellcheck shell=busybox
# Reads a control-plane node's static pods.

# One word a line, whichever way the YAML or JSON is laid out. An IPv6 address keeps its brackets.
manifest_words() { node_file "$MANIFESTS/$1.yaml" | grep -v '^[[:space:]]*#' | tr -s " \t\r\"'" '\n' | grep -vxE -- '-|,|:'; }

# The last value of a flag, written as --a=b or as --a b.
manifest_flag() {
  manifest_words "$1" | awk -v flag="--$2" '
    last == flag { value = $0 }
    index($0, flag "=") == 1 { value = substr($0, length(flag) + 2) }
    { last = $0 }
    END { print value }'
}
manifest_field() { manifest_words "$1" | grep -A1 -xE "$2:?" | sed -n 2p; }

api_server_version() {
  manifest_field kube-apiserver image | sed -nE 's/.*:(v1\.[0-9]+\.[0-9]+(-(alpha|beta|rc)\.[0-9]+)?).*/\1/p'
}

hosts_of() { log "$1" | tr , '\n' | sed -nE 's,^https?://(\[[^]]*\]|[^]:/]*).*,\1,p' | sed -E 's/^(localhost|127\..*|\[::1\])$/loopback/' | sort -u; }

# kubeadm dials the addresses that etcd advertises, whatever it listens on.
check_etcd() {
  local listen heard advertised address data
  [ -e "$HOST$MANIFESTS/etcd.yaml" ] || return 0
  listen=$(manifest_flag etcd listen-client-urls)
  heard=$(hosts_of "$listen")
  advertised=$(hosts_of "$(manifest_field etcd kubeadm.kubernetes.io/etcd.advertise-client-urls),$(manifest_flag etcd advertise-client-urls)")
  if [ -n "$listen" ] && ! log "$heard" | grep -qxF -e 0.0.0.0 -e '[::]'; then
    log "$advertised" | while read -r address; do
      # A name may stand for any address but loopback.
      case $address in "") continue ;; \[* | loopback) ;; *[a-z]*) [ "$heard" = loopback ] || continue ;; esac
      log "$heard" | grep -qxF "$address" ||
        refuse "etcd listens on $listen only, but kubeadm will dial it at $address. Add that address to --listen-client-urls in $MANIFESTS/etcd.yaml."
    done
  fi
  if [ -n "$listen" ] && { [ "$heard" = loopback ] || [ "$heard" != "$(printf '%s\nloopback\n' "$advertised" | sort -u)" ]; }; then
    warn "etcd listens on $listen, and kubeadm will reset that to loopback and the node's address, unless etcd.local.extraArgs in kubeadm-config or a patch sets it."
  fi
  # kubeadm copies etcd's data before it restarts etcd.
  data=$(manifest_flag etcd data-dir)
  need_room "$KUBERNETES" "$(du -sm "$HOST$(real "${data:-/var/lib/etcd}")/member" 2>/dev/null | awk '{ size = $1 } END { print size + 50 }')"
}
