# shellcheck shell=busybox
rpm_list() { on_host rpm "$@" -qa --qf '%{NAME}.%{ARCH} %{VERSION}-%{RELEASE}\n' | sed '/^gpg-pubkey\./d'; }

# rpm puts all of a transaction's packages on record before it erases the old ones. This ends one that was killed in
# between. Kernels are meant to be there in several versions.
erase_replaced() {
  local old
  rpm_list >/tmp/now
  old=$(awk 'NR == FNR { was[$0] = 1; next }
    $1 ~ /^kernel|-kmp-/ { next }
    $0 in was { kept[$0] = $1; next }
    { renewed[$1] = 1 }
    END {
      for (line in kept) if (kept[line] in renewed) {
        split(line, words)
        match(words[1], /\.[^.]*$/)
        print substr(words[1], 1, RSTART - 1) "-" words[2] substr(words[1], RSTART)
      }
    }' "$HOST$STATE/transaction" /tmp/now)
  for old in $old; do
    on_host rpm -q --provides "$old" | grep -qE '^(installonlypkg|multiversion)\(' || set -- "$@" "$old"
  done
  [ $# -gt 0 ] || return 0
  log "Erasing what an installation that was cut short has left on record: $*"
  try rpm -e --noscripts --notriggers "$@"
}

# Old packages that others still need can be erased only after those have been updated too.
rpm_transaction() {
  if [ -e "$HOST$STATE/transaction" ]; then
    erase_replaced || true
    "$@"
    erase_replaced || warn "Some packages are on record twice ($(reason)). Erase the older ones with rpm -e."
  else
    rpm_list >/tmp/now
    save transaction </tmp/now
    "$@"
  fi
  rm "$HOST$STATE/transaction"
}
