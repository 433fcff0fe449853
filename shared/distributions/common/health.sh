# shellcheck shell=busybox
# Prints the HTTP status of a local address, or nothing if there is no answer.
health_status() {
  if host_has curl; then
    on_host curl -q -s --noproxy '*' -m 10 -o /dev/null -w '%{http_code}' "$1" | grep -E '^[1-5][0-9]{2}$' || true
  elif host_has wget; then
    on_host env http_proxy= wget -S -T 10 -t 1 -O /dev/null "$1" 2>&1 |
      sed -nE 's,^ *HTTP/[0-9.]+ ([0-9]{3}).*,\1,p' | tail -n 1
  fi
}
