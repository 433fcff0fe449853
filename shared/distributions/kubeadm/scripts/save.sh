# shellcheck shell=busybox
# What a kubeadm node saves. kubeadm comes last in the list, as it is replaced first: while it is old, so is the rest.
files_to_save() {
  local file
  for file in config.yaml kubeadm-flags.env instance-config.yaml; do
    file=$(real "/var/lib/kubelet/$file")
    if [ -f "$HOST$file" ]; then log "kubelet $file"; fi
  done
  repository_files | while read -r file; do
    if names_a_minor "$HOST$file"; then log "kubelet $file"; fi
  done
  log "kubelet $KUBELET"
  if [ -n "$KUBECTL" ]; then log "kubectl $KUBECTL"; fi
  log "kubeadm $KUBEADM"
}

upgrade_has_begun() {
  local api
  api=$(api_server_version)
  [ "$(version_of kubeadm)" != "$FOUND" ] || [ "${api:-$FOUND}" != "$FOUND" ]
}

save_more() {
  local name version
  for name in kubelet ${KUBECTL:+kubectl} kubeadm; do
    inspect "$name"
    version=$(version_of "$name")
    log "$name ${version:-unknown} $KIND"
  done >"$1/programs"
  if [ "$NODE_ROLE" = server ] && [ "$(api_server_version)" != "$V" ]; then
    mkdir "$1/manifests"
    for name in "$HOST$MANIFESTS"/*; do
      if [ -f "$name" ]; then cp -p "$name" "$1/manifests/"; fi
    done
  fi
}

# save_package NAME VERSION KIND: it changes the target's values, so it needs a shell of its own.
save_package() {
  local package to="$SAVED/packages/$1.$3"
  V=$2 KIND=$3 CACHE=$STATE/cache/saving
  MINOR=$(minor_of "$V")
  PACKAGE_VERSION=$(log "${V#v}" | tr - '~')
  "${KIND}_fetch" "$1"
  package=$(find "$HOST$CACHE/$1" -type f -name "$1[-_]${PACKAGE_VERSION}-*.$KIND" | head -n1)
  [ -n "$package" ] || refuse "The download has no such package."
  mkdir -p "$HOST${to%/*}"
  mv "$package" "$HOST$(beside "$to")"
  settle "$to"
}

# Without its package a program is put back as a plain file. A repository that cannot be reached is tried only once.
save_packages() {
  local name version kind
  while read -r name version kind; do
    if [ "$kind" = binary ] || [ -e "$HOST$SAVED/packages/$name.$kind" ]; then continue; fi
    attempt save_package "$name" "$version" "$kind" </dev/null >/dev/null
    [ -n "$PROBLEM" ] || continue
    warn "The package of $name $version is not saved, only its file: $PROBLEM"
    [ "$ATTEMPT_STATUS" -eq 65 ] || break
  done <"$HOST$SAVED/programs"
  rm -rf "$HOST$STATE/cache/saving"
}

# Sets $PROBLEM if the files could not be saved.
save_node() {
  attempt save
  [ -z "$PROBLEM" ] || return 0
  save_packages
  PROBLEM=
}

# kubeadm rewrites the kubelet's configuration before the kubelet's own steps begin.
save_before_kubeadm() {
  [ "${REVERT:-}" != false ] || return 0
  FOUND=$(version_of kubelet)
  [ "$FOUND" != "$V" ] || return 0
  save_node
  [ -z "$PROBLEM" ] || warn "The upgrade goes on with nothing saved."
}
