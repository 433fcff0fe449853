# shellcheck shell=sh
# What a kubeadm node's static pod manifest says of its etcd.

# The kubelet's flag overrides its drop-ins, which override its configuration file.
static_pod_path() {
  words=
  for process in $(processes kubelet); do
    if is_of_node "$process"; then words=$(words_of "$process/cmdline"); fi
  done
  config=$(flag "$words" config)
  drop_ins=$(flag "$words" config-dir)
  {
    echo /etc/kubernetes/manifests
    {
      echo "${config:-/var/lib/kubelet/config.yaml}"
      if [ -n "$drop_ins" ]; then (cd "$(reach "$drop_ins")" && find . -name '*.conf') | sort | while read -r file; do log "$drop_ins/$file"; done; fi
    } | while read -r file; do values "$(flatten_file "$file" 2>/dev/null)" '[.]staticPodPath'; done
    flag "$words" pod-manifest-path
  } | grep . | tail -n 1
}

# Sets $manifest, $pod (flattened), $container (a pattern for its place in $pod) and $etcd_words.
find_manifest() {
  manifests=$(static_pod_path)
  for file in "$(reach "$manifests")/etcd.yaml" "$(reach "$manifests")"/*; do
    manifest=$manifests/${file##*/}
    [ -f "$(reach "$manifest")" ] || continue
    if ! pod=$(flatten_file "$manifest"); then
      case ${file##*/} in etcd.yaml | etcd.yml | etcd.json) refuse "$manifest cannot be read as YAML or JSON. Fix it." ;; esac
      continue
    fi
    index=$(printf '%s\n' "$pod" | awk -F '[.\t]' '/^\.spec\.containers\.[0-9]+\.name\tetcd$/ { print $4; exit }')
    [ -n "$index" ] || continue
    container="[.]spec[.]containers[.]${index}[.]"
    etcd_words=$(values "$pod" "${container}command[.][0-9]+" && values "$pod" "${container}args[.][0-9]+")
    return
  done
  refuse "No etcd manifest is in $manifests. If etcd is external, $OR_DO_WITHOUT"
}

# entries LIST KEY VALUE: for each entry of a list in $pod, two of its fields with a tab between them.
entries() {
  printf '%s\n' "$pod" | LIST="^$1[.][0-9]+[.]" awk -F '\t' -v key="$2" -v value="$3" '
    match($1, ENVIRON["LIST"]) { entry = substr($1, 1, RLENGTH); seen[entry]; field[$1] = $2 }
    END { for (entry in seen) print field[entry key] "\t" field[entry value] }'
}

# Prints where a path of the container is on the node. The deepest mount above it decides.
on_node() {
  {
    entries '[.]spec[.]volumes' name hostPath.path | sed 's/^/volume\t/'
    entries "${container}volumeMounts" mountPath subPath | sed 's/^/below\t/'
    entries "${container}volumeMounts" mountPath name | sed 's/^/mount\t/'
  } | WANTED=$1 awk -F '\t' '
    $1 == "volume" { source[$2] = $3 }
    $1 == "below" && $3 != "" { below[$2] = "/" $3 }
    $1 == "mount" {
      mount = $2
      sub(/\/+$/, "", mount)
      if (index(ENVIRON["WANTED"] "/", mount "/") != 1 || length(mount) < deepest) next
      deepest = length(mount)
      found = source[$3] == "" ? "" : source[$3] below[$2] substr(ENVIRON["WANTED"], deepest + 1)
    }
    END { if (found == "") exit 1; print found }' ||
    refuse "$manifest mounts nothing of the node at $1. Mount it from a hostPath, or $OR_DO_WITHOUT"
}

# With --config-file, etcd ignores all other flags and variables.
read_etcd_config() {
  etcd_config=
  config_file=$(etcd_setting config-file)
  [ -n "$config_file" ] || return 0
  config_file=$(on_node "$config_file")
  etcd_config=$(flatten_file "$config_file" && echo .) ||
    refuse "$config_file, which $manifest names, cannot be read as YAML. Fix it."
}

# etcd_setting FLAG [SECTION]: SECTION is where a configuration file has it.
etcd_setting() {
  if [ -n "$etcd_config" ]; then
    values "$etcd_config" "${2:+[.]$2}[.]$1"
    return
  fi
  flag "$etcd_words" "$1" | grep . ||
    values "$(entries "${container}env" name value)" "ETCD_$(log "$1" | tr a-z- A-Z_)"
}

# Prints the addresses at which this member may answer, loopback first.
etcd_endpoints() {
  listening=$(etcd_setting listen-client-urls)
  log "${listening:-http://localhost:2379}" | tr -d ' ' | tr , '\n' |
    ADVERTISED=$(etcd_setting advertise-client-urls) awk '
      { sub(/\/$/, ""); scheme = port = $0; sub(/:.*/, "://", scheme); sub(/.*:/, ":", port) }
      /\/\/(0\.0\.0\.0|\[[0:]+\])?:[0-9]+$/ {
        # Go listens on both families for either wildcard. The certificate may name the advertised address only.
        print scheme "127.0.0.1" port "\n" scheme "[::1]" port
        count = split(ENVIRON["ADVERTISED"], urls, / *, */)
        for (i = 1; i <= count; i++) if (urls[i] ~ port "/?$") others = others urls[i] "\n"
        next
      }
      /\/\/(127\.0\.0\.1|localhost|\[::1\]):[0-9]+$/ { print; next }
      { others = others $0 "\n" }
      END { printf "%s", others }'
}
