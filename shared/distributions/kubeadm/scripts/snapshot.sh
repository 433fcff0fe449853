# shellcheck shell=sh disable=SC2154
# A snapshot of the etcd member that a kubeadm node runs as a static pod.

# Prints the /proc folder of the etcd that has this database open. The node may run others.
member_process() {
  for process in $(processes 'etcd.*'); do
    for descriptor in "$process"/fd/*; do
      if [ "$descriptor" -ef "$1" ]; then log "$process" && return; fi
    done
  done
  return 1
}

# Prints a program of the member's image, which suits its version and needs no shell, or else the node's.
etcd_tool() {
  beside=$(readlink "$member/exe") || beside=
  for tool in "$member/root${beside%/*}/$1" "$member/root/usr/local/bin/$1" "$member/root/usr/bin/$1" "$(host_program "$1")"; do
    if [ -n "$tool" ] && on_host ETCDCTL_API=3 "$tool" version >/dev/null 2>&1; then log "$tool" && return; fi
  done
  return 1
}

# Sets $ca, $certificate and $key. Each stays empty if the member has no use for it.
find_credentials() {
  ca='' certificate='' key=''
  served=$(etcd_setting cert-file client-transport-security)
  trusted=$(etcd_setting trusted-ca-file client-transport-security)
  [ -n "$served" ] || return 0
  ca=$(on_node "${trusted:-${served%/*}/ca.crt}")
  for pair in "${ca%/*}/healthcheck-client" "${ca%/*/*}/apiserver-etcd-client"; do
    certificate=$pair.crt key=$pair.key
    if [ -f "$(reach "$certificate")" ] && [ -f "$(reach "$key")" ]; then return; fi
  done
  # kubeadm makes the member's own certificate good for a client too.
  certificate=$(on_node "$served")
  key=$(on_node "$(etcd_setting key-file client-transport-security)")
}

ask_member() {
  case $endpoint in https:*) set -- --cacert="$ca" --cert="$certificate" --key="$key" "$@" ;; esac
  on_host ETCDCTL_API=3 "$etcdctl" --endpoints="$endpoint" "$@" 2>&1
}

# Sets $endpoint. A member that is cut off from the others would give a stale snapshot, and is not healthy.
find_endpoint() {
  endpoints=$(etcd_endpoints)
  set -f
  for endpoint in $endpoints; do
    if said=$(ask_member endpoint health); then set +f && return; fi
    log "$said"
  done
  fail "etcd is not healthy at $(log "$endpoints" | xargs), or does not accept ${certificate:-a client without a certificate}. See its pod's log, and \`kubeadm certs check-expiration\`."
}

verify_with_etcd() {
  # etcdctl lost this command in 3.6, and images before 3.6 may lack etcdutl.
  checker=$(etcd_tool etcdutl) || checker=$etcdctl
  said=$(on_host ETCDCTL_API=3 "$checker" snapshot status "$UNFINISHED/snapshot" -w json 2>&1) || true
  log "$said"
  log "$said" | grep -q '"totalKey":[1-9]' ||
    fail "${checker##*/} finds no keys in the snapshot, so it was not kept. Check the node's disk; from etcd 3.6 on, the image or the node must have etcdutl."
}

snapshot_kubeadm() {
  find_manifest
  read_etcd_config
  data=$(etcd_setting data-dir)
  [ -n "$data" ] || refuse "$manifest gives etcd no --data-dir. Add it, or $OR_DO_WITHOUT"
  data=$(on_node "$data")
  database=$(reach "$data/member/snap/db")
  member=$(member_process "$database") || fail "No etcd is running on $data, as $manifest asks. See the kubelet's log."
  etcdctl=$(etcd_tool etcdctl) || refuse "Neither etcd's image nor the node has an etcdctl that runs. Install one on the node."
  find_credentials
  find_endpoint
  begin_snapshot "$database"
  log "Saving etcd from $endpoint with $etcdctl."
  said=$(ask_member --command-timeout=10m snapshot save "$UNFINISHED/snapshot") ||
    fail "etcd gave no snapshot. See its pod's log. etcdctl said: $(last_line "$said")"
  has_etcd_digest cat "$work/snapshot" ||
    fail "The snapshot does not match its SHA-256, so it was not kept. Check the node's disk."
  verify_with_etcd
  chmod 600 "$work/snapshot"
  keep_snapshot etcd .db
}
