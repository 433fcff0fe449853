# shellcheck shell=busybox
# What deb and rpm share. Each minor has its own repository, so each download has its own copy of the node's settings.
PACKAGE_VERSION=$(log "${V#v}" | tr - '~')
OF_A_MINOR='/v1\.[0-9]+/(deb|rpm)'

# CRI-O's repositories are named in the same way.
names_a_minor() { grep -Ev '^[[:space:]]*#|cri-o' "$1" | grep -Eq "$OF_A_MINOR"; }
repointed() { sed -E "/cri-o/! s,$OF_A_MINOR,/v1.$MINOR/\\1,g" "$1"; }

repository_files() {
  local file
  for file in "$HOST"/etc/apt/sources.list "$HOST"/etc/apt/sources.list.d/*.list \
    "$HOST"/etc/apt/sources.list.d/*.sources "$HOST"/etc/yum.repos.d/*.repo; do
    if [ -f "$file" ] || [ -L "$file" ]; then real "${file#"$HOST"}"; fi
  done
}

# If no repository names a minor, one mirror may serve every minor, so all are copied. They may hold logins.
copy_repositories() {
  local file to="$HOST$CACHE/repositories" count=0
  rm -rf "$to"
  mkdir -m 700 "$to"
  repository_files >/tmp/repositories
  while read -r file; do
    if names_a_minor "$HOST$file"; then log "$file"; fi
  done </tmp/repositories >/tmp/chosen
  [ -s /tmp/chosen ] || cp /tmp/repositories /tmp/chosen
  while read -r file; do
    count=$((count + 1))
    repointed "$HOST$file" >"$to/$count.${file##*.}"
  done </tmp/chosen
}

# The node's own settings follow its kubelet, so that no routine update moves a kubelet to another minor.
repoint_repositories() {
  local file
  repository_files >/tmp/repositories
  while read -r file; do
    names_a_minor "$HOST$file" || continue
    cp -p "$HOST$file" "$HOST$(beside "$file")"
    repointed "$HOST$file" >"$HOST$(beside "$file")"
    settle "$file"
  done </tmp/repositories
}

# The package manager checks a download against its repository. These sums show that it has not changed since.
seal_packages() {
  (cd "$HOST$CACHE" && find "$1" -type f -name "*.$KIND" -exec sha256sum {} +) >"$HOST$(beside "$CACHE/$1.sums")"
  settle "$CACHE/$1.sums"
}
packages_intact() { [ -s "$HOST$CACHE/$1.sums" ] && (cd "$HOST$CACHE" && sha256sum -cs "$1.sums" 2>/dev/null); }

start_package_download() {
  rm -rf "$HOST$CACHE/$1.sums" "${HOST:?}$CACHE/$1"
  mkdir -p "$HOST$CACHE/$1/partial"
  need_room "$CACHE" 150
  copy_repositories
}

no_package() {
  refuse "$V does not exist in the node's package repository for 1.$MINOR: there is no $1 $PACKAGE_VERSION. Choose another version, or add it to the mirror."
}

package_download_failed() {
  if grep -Eq 'Hash Sum mismatch|unexpected size|[Cc]hecksum' /tmp/said; then
    refuse "The package $1 does not match its checksum, so it was not installed. Fix the mirror."
  fi
  if grep -Eq '(^|[ :])404( |$)|No match for argument|No package .* available' /tmp/said; then no_package "$1"; fi
  fail "Could not fetch the package $1 ($(reason)). Check the node's package repository and its key."
}
