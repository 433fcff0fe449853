# shellcheck shell=sh
# The configuration of k3s and RKE2.

# config_file PROCESS
config_file() {
  words_of "$1/environ" | sed -nE 's/^(K3S|RKE2)_CONFIG_FILE=//p' | grep . ||
    flag "$(words_of "$1/cmdline")" 'config|c' | grep . ||
    log "/etc/rancher/$DISTRIBUTION/config.yaml"
}

# configuration FILE: it and its drop-ins, flattened, with an empty line after each.
configuration() {
  for file in "$(reach "$1")" "$(reach "$1.d")"/*; do
    case $file in "$(reach "$1")" | *.yaml | *.yml) ;; *) continue ;; esac
    flatten_file "${file#"$HOST"}" 2>/dev/null || true
    echo
  done
}
