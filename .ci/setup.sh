# shellcheck shell=bash
# What .ci/run and .ci/nightly share. It installs what the tests need, and defines `part` and `report`.
export CI=true FLEETROLL_TEST_ALL=1

# Installs conda-forge's packages into a folder of the cache, unless it has all those programs.
provide() {
  local folder="$HOME/.cache/fleetroll/$1" programs="$2" missing=""
  shift 2
  for program in $programs; do
    [[ -x "$folder/bin/$program" ]] || missing="$program"
  done
  [[ -n "$missing" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "The tests need $missing in $folder, and micromamba, which installs it, is not in PATH." >&2
    echo "Install it (https://mamba.readthedocs.io), then run this again." >&2
    exit 1
  fi
  micromamba create -y -p "$folder" -c conda-forge "$@"
}

# Installs Debian's packages for what is missing, each given as PROGRAM:PACKAGE or FILE:PACKAGE.
provide_from_apt() {
  local missing=() as_root=() services=()
  for each in "$@"; do
    [[ ${each%:*} == /* && -e ${each%:*} ]] || command -v "${each%:*}" >/dev/null || missing+=("${each#*:}")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  [[ $EUID -eq 0 ]] || as_root=(sudo)
  "${as_root[@]}" apt-get update -q
  # Debian starts a service that it installs, and the tests start their own, on loopback.
  for each in "${missing[@]}"; do
    [[ $each != prometheus* ]] || services+=("$each")
  done
  for each in "${services[@]}"; do
    [[ ! -d /run/systemd/system ]] || "${as_root[@]}" systemctl mask "$each.service"
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
  # Without systemd, its init script may have run.
  for each in "${services[@]}"; do
    [[ -d /run/systemd/system ]] || "${as_root[@]}" "/etc/init.d/$each" stop || true
  done
}

# The three sources download side by side.
provide_from_apt busybox:busybox-static sqlite3:sqlite3 openssl:openssl curl:curl wget:wget unshare:util-linux \
  script:bsdutils zsh:zsh fish:fish systemd-analyze:systemd chromium:chromium \
  dnf:dnf zypper:zypper rpmbuild:rpm createrepo_c:createrepo-c gpg:gpg \
  prometheus-alertmanager:prometheus-alertmanager prometheus:prometheus \
  /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf:fonts-dejavu-core &
apt=$!
{
  provide k8s "etcd etcdctl kube-apiserver kube-controller-manager kube-scheduler kubectl" \
    kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4
  provide moto moto_server python=3.12 moto=5.1 flask flask-cors
  provide shellcheck shellcheck shellcheck=0.11
  provide kustomize kustomize kustomize=5.8
  provide actionlint actionlint actionlint
} &
conda=$!
npm ci --include=dev --ignore-scripts --no-audit --no-fund
wait "$apt"
wait "$conda"

results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

# A part's errors in short: each failed test or unhandled error, with the lines that say what and where.
errors_in() {
  sed $'s/\e\\[[0-9;]*m//g' "$1" | grep -aE '^ FAIL |^[A-Za-z]*Error\b|^ ❯ .*test/.*:[0-9]+:[0-9]+$' | cut -c1-240 | tail -n 30
}

# Runs a command to its end, and then prints its output whole, since two may run at a time.
part() {
  local name="$1" start=$SECONDS log
  shift
  log=$(mktemp "$results/log.XXXXXX")
  "$@" >"$log" 2>&1 || printf 'Failed: %s\n%s\n' "$name" "$(errors_in "$log")" >>"$results/failed"
  printf '== %s, in %s s\n%s\n' "$name" $((SECONDS - start)) "$(cat "$log")"
}

# Call it last, because the end of a long log is what gets read, or kept.
report() {
  [[ -e "$results/failed" ]] || return 0
  cat "$results/failed" >&2
  return 1
}
