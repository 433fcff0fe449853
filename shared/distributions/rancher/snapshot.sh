# shellcheck shell=sh disable=SC2154
# A snapshot on a k3s or RKE2 server, which takes those of its embedded etcd itself.
SNAPSHOT_NAME=fleetroll-upgrade

# Sets $server, its /proc folder, and $data. A server works in DATA/server, however it was told of DATA.
find_server() {
  for server in $(distribution_processes); do
    folder=$(on_host readlink "$server/cwd") || continue
    if is_of_node "$server" && [ -s "$server/cwd/token" ] && [ "${folder##*/}" = server ]; then
      data=${folder%/*}
      return
    fi
  done
  fail "No $DISTRIBUTION server is running on this node. Start it."
}

# A server wipes its flags and variables from /proc, but puts the flags on its Node, with those from its files.
recorded_flags() {
  program=$(on_host readlink "$server/exe")
  if [ "$DISTRIBUTION" = k3s ]; then kubectl=${program%/*}/kubectl; else kubectl=$data/bin/kubectl; fi
  recorded=$(on_host "$kubectl" --kubeconfig "$data/server/cred/admin.kubeconfig" --request-timeout 20s \
    get node "$SYSTEM_UPGRADE_NODE_NAME" -o "jsonpath={.metadata.annotations.$DISTRIBUTION\\.io/node-args}") || return
  values "$(log "$recorded" | flatten)" '[.][0-9]+' | grep .
}

# The same flags, as far as $config, its drop-ins and /proc tell.
configured_flags() {
  configuration "$config" | sed -n 's/^\./--/; s/\t/=/p'
  words_of "$server/cmdline"
}

# Prints the server's address, unless it is the one that etcd-snapshot assumes.
custom_address() {
  bound=$(flag "$server_flags" bind-address)
  case $bound in '' | 0.0.0.0) bound=127.0.0.1 ;; ::) bound='[::1]' ;; *:*) bound="[$bound]" ;; esac
  if [ "$DISTRIBUTION" = k3s ]; then
    usual=6443
    port=$(flag "$server_flags" supervisor-port | grep '[1-9]' || flag "$server_flags" https-listen-port)
  else
    usual=9345 port=
  fi
  [ "$bound:${port:-$usual}" = "127.0.0.1:$usual" ] || log "https://$bound:${port:-$usual}"
}

# Runs the very program that the server runs, even if its file has been replaced since.
etcd_snapshot() {
  action=$1
  shift
  on_host ${config:+"$(log "$DISTRIBUTION" | tr '[:lower:]' '[:upper:]')_CONFIG_FILE=$config"} \
    "$server/exe" etcd-snapshot "$action" --data-dir "$data" --etcd-snapshot-dir "$saved_in" \
    ${address:+--etcd-server "$address"} "$@" 2>&1
}

# Prints fleetroll's snapshots of this node, oldest first. Other servers may share the folder.
own_snapshots() {
  names_in "$(reach "$saved_in")" | OWN=$SNAPSHOT_NAME-$SYSTEM_UPGRADE_NODE_NAME- awk '
    index($0, ENVIRON["OWN"]) == 1 && substr($0, length(ENVIRON["OWN"]) + 1) ~ /^[0-9]+(\.zip)?$/'
}

snapshot_embedded_etcd() {
  if server_flags=$(recorded_flags); then
    config=$(flag "$server_flags" 'config|c')
  else
    log "The Node does not tell the server's flags, so they are taken from its configuration."
    config=$(config_file "$server")
    server_flags=$(configured_flags)
  fi
  address=$(custom_address)
  # Releases without this flag go to etcd directly.
  case $(on_host "$server/exe" etcd-snapshot save --help 2>&1) in *--etcd-server*) ;; *) address= ;; esac
  saved_in=$(flag "$server_flags" etcd-snapshot-dir)
  case $saved_in in /*) ;; *) saved_in=$data/server/${saved_in:-db/snapshots} ;; esac
  need_room "$saved_in" "$server/cwd/db/etcd/member/snap/db"
  mkdir -p "$(reach "$saved_in")"

  before=$(own_snapshots)
  said=$(etcd_snapshot save --name "$SNAPSHOT_NAME") ||
    fail "$DISTRIBUTION gave no snapshot. See the server's log. It said: $(last_line "$said")"
  name=$(own_snapshots | grep -vxF -- "${before:-/}" | tail -n 1)
  [ -n "$name" ] || fail "$DISTRIBUTION put no new snapshot in $saved_in. See the server's log."
  file=$(reach "$saved_in/$name")
  chmod 600 "$file"
  case $name in *.zip) set -- unzip -p "$file" ;; *) set -- cat "$file" ;; esac
  if ! has_etcd_digest "$@"; then
    etcd_snapshot delete "$name" >/dev/null || rm -f "$file"
    fail "The snapshot does not match its SHA-256, so it was not kept. Check the node's disk."
  fi
  sync "$file"
  # Its own `prune` goes by the start of a name, and could take another's. `delete` removes the ETCDSnapshotFile too.
  for old in $(own_snapshots | surplus "$name"); do
    log "Deleting $old, to keep $KEPT."
    said=$(etcd_snapshot delete "$old") || log "It stays until the next time: $(last_line "$said")"
  done
  log "A restore also needs the token in $data/server/token."
  report_snapshot "$saved_in/$name"
}

# One at a time, which is all that busybox's readlink takes. A server has thousands of sockets open too.
open_files() {
  for descriptor in "$1"/fd/*; do
    if [ -f "$descriptor" ]; then on_host readlink "$descriptor" || true; fi
  done
}

snapshot_rancher() {
  find_server
  # As for the server, an etcd on the disk overrides every setting.
  if [ -d "$server/cwd/db/etcd/member/wal" ]; then
    snapshot_embedded_etcd
    return
  fi
  # Its open files tell a database in use from one that a move to another datastore left behind.
  open_log=$(open_files "$server" | grep -e '-wal$' | head -n 1)
  [ -n "$open_log" ] ||
    refuse "This server uses neither embedded etcd nor SQLite with a write-ahead log. Its datastore is external, so $OR_DO_WITHOUT"
  snapshot_sqlite "${open_log%-wal}" "$data/server/token"
}
