# shellcheck shell=busybox
# For dnf 4, dnf 5 and yum.
DNF=$(host_program dnf || host_program yum || true)
is_yum3() { case $(real "$DNF") in *dnf*) return 1 ;; esac; }

# The first word is `try` or `ask`. A repository that may be skipped would hide its updates.
dnf_run() {
  local how="$1"
  shift
  "$how" "$DNF" '--setopt=*.skip_if_unavailable=0' --setopt=exit_on_lock=0 "$@"
}

# --exclude adds to the node's own excludes. Without `best`, an update that needs an excluded one is skipped.
dnf_upgrade() {
  local how="$1"
  shift
  if [ "$OS_UPDATES" = security ]; then set -- "$@" --security; fi
  if is_yum3; then set -- "$@" --skip-broken; else set -- "$@" --setopt=best=0 --setopt=disable_excludes=; fi
  dnf_run "$how" --setopt=obsoletes=0 "--exclude=$({ left_alone; cat /tmp/kept; } | paste -sd,)" update "$@"
}

# An update can make another package obsolete, which removes that. The table of a dry run says "replacing" under it.
keep_back_replacers() {
  : >/tmp/kept
  while :; do
    dnf_upgrade ask --assumeno || true
    awk '/^ [^ ]/ { name = $1 }
      /^ +replacing / { old = $2; sub(/\.(noarch|x86_64|i686|aarch64|armv7hl|ppc64le|s390x|riscv64)$/, "", old)
        if (old != name) print name }' /tmp/answer | not_kept
    [ -s /tmp/more ] || break
  done
  [ ! -s /tmp/kept ] || warn "Kept back, since their updates would remove other packages: $(paste -sd' ' /tmp/kept). Update them by hand."
}

dnf_list() { rpm_list; }

dnf_refresh() {
  local all=--all
  if is_yum3; then
    all=all
    dnf_run try clean expire-cache || refresh_failed
    dnf_run try -y makecache || refresh_failed
  else
    dnf_run try -y --refresh makecache || refresh_failed
  fi
  if [ "$OS_UPDATES" = security ]; then
    dnf_run ask -q updateinfo list "$all" || query_failed
    grep -qE '[^ ]-[^ -]+-[^ -]+\.[a-z]' /tmp/answer || no_security_data
  fi
  keep_back_replacers
}

dnf_download() { dnf_upgrade try -y --downloadonly || download_failed; }

dnf_commit() { dnf_upgrade try -y || install_failed; }
dnf_install() {
  rpm_transaction dnf_commit
  dnf_run try -q clean packages || true
}

# A dnf without the plugin also exits with 1, so the words count too.
dnf_due() {
  if host_has needs-restarting; then set -- needs-restarting; else set -- "$DNF" needs-restarting; fi
  if ask "$@" -r; then return; fi
  if grep -q 'Reboot is required' /tmp/said; then
    due "needs-restarting says so"
  else
    log "needs-restarting is missing or has failed, so updated core libraries do not count towards a reboot."
  fi
}
