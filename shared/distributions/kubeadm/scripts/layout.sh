# shellcheck shell=busybox
# Where kubeadm, kubelet and kubectl are, what installed them, and how each is fetched and replaced.
on_host systemctl cat kubelet >/tmp/unit ||
  refuse "systemd has no kubelet.service here. Upgrade this node with a Plan of your own."
KUBELET=$(sed -n 's/^[[:space:]]*ExecStart *= *[-@+!:"]*\([^ "]\{1,\}\).*/\1/p' /tmp/unit | tail -n1)
[ "${KUBELET##*/}" = kubelet ] ||
  refuse "kubelet.service starts '$KUBELET', not the kubelet itself. Upgrade this node with a Plan of your own."
KUBELET=$(host_program "$KUBELET") || refuse "The kubelet that kubelet.service starts is missing. Install it."

locate() {
  local found
  found=$(host_program "$1" || host_program "${KUBELET%/*}/$1") || return 0
  real "$found"
}
KUBEADM=$(locate kubeadm)
KUBECTL=$(locate kubectl)
KUBELET=$(real "$KUBELET")
UNIT=kubelet.service
PROGRAM=$KUBELET
[ -n "$KUBEADM" ] || refuse "kubeadm is neither beside the kubelet nor in $HOST_PATH. Install it."

path_of() {
  case $1 in kubeadm) log "$KUBEADM" ;; kubelet) log "$KUBELET" ;; *) log "$KUBECTL" ;; esac
}

# Prints the version of the installed program, or of the file given second. Prints nothing if it does not run.
version_of() {
  local file="${2:-$(path_of "$1")}"
  case $1 in
    kubeadm) on_host "$file" version -o short ;;
    kubelet) on_host "$file" --version ;;
    *) on_host "$file" version --client ;;
  esac 2>/dev/null | grep -Eo 'v1\.[0-9]+\.[0-9]+(-(alpha|beta|rc)\.[0-9]+)?' | head -n1
}

# Sets FILE, and KIND to binary, deb or rpm.
inspect() {
  local owner
  FILE=$(path_of "$1")
  if owner=$(on_host dpkg-query -S "$FILE" 2>/dev/null); then
    KIND=deb
  elif owner=$(on_host rpm -qf --qf '%{NAME}:' "$FILE" 2>/dev/null); then
    KIND=rpm
  else
    KIND=binary owner=$1
  fi
  [ "${owner%%:*}" = "$1" ] ||
    refuse "$FILE belongs to the package ${owner%%:*}, not $1. Upgrade this node with a Plan of your own."
}

# Fetches and verifies the programs that are not yet at the target, and changes nothing that runs.
fetch() {
  local name
  for name; do
    wanted "$name" || continue
    inspect "$name"
    if "${KIND}_is_current" "$name"; then continue; fi
    touch "$HOST$(beside "$FILE")" ||
      refuse "$FILE cannot be replaced, since its folder is read-only. Move $name to a writable one, such as /opt/bin."
    rm -f "$HOST$(beside "$FILE")"
    need_room "${FILE%/*}/" 150
    mkdir -p "$HOST$CACHE"
    "${KIND}_fetch" "$name"
  done
}

# kubectl may be absent, and an upgrade leaves one that is ahead.
wanted() {
  [ "$1" != kubectl ] || { [ -n "$KUBECTL" ] && { [ -n "${GOING_BACK:-}" ] || ! is_newer "$(version_of kubectl)" "$V"; }; }
}

# Comes after `fetch`.
replace() {
  local name
  for name; do
    wanted "$name" || continue
    inspect "$name"
    "${KIND}_install" "$name"
    [ "$(version_of "$name")" = "$V" ] || refuse "$FILE is not $V after it was installed. Check the mirror."
    log "$FILE is $V."
  done
}

# Deletes the downloads for which the given test is true.
prune_cache() {
  local folder
  for folder in "$HOST$STATE"/cache/v1.*; do
    if "$1" "${folder##*/}"; then rm -rf "$folder"; fi
  done
}
