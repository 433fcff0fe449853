# shellcheck shell=busybox
installed_kernels() {
  local file
  for file in "$(reach /boot)"/vmlinu[xz]-[0-9]* "$(reach /boot)"/Image-[0-9]*; do
    if [ -e "$file" ] || [ -L "$file" ]; then log "${file##*/}" | sed 's/^[^-]*-//'; fi
  done
  for file in "$(reach /lib/modules)"/*/vmlinuz; do
    if [ -e "$file" ]; then basename "${file%/*}"; fi
  done
}

# Prints the newest installed kernel of the running one's flavour, if it is newer. A flavour is -cloud-amd64, -generic
# or -default, and in the RHEL family +debug, +rt or uek. There 362.8.1.el9 is newer than 362.el9, unlike for sort -V.
newer_release() {
  installed_kernels | awk -v running="$1" '
    function flavour(release,  kind) {
      if (match(release, /-[a-z].*/)) return substr(release, RSTART)
      if (match(release, /uek|elrepo|\.rt/)) kind = substr(release, RSTART, RLENGTH)
      return kind (match(release, /\+.*/) ? substr(release, RSTART) : "")
    }
    function padded(text,  count, numbers, i, all) {
      count = split(text, numbers, /[^0-9]+/)
      for (i = 1; i <= count; i++) if (numbers[i] != "") all = all sprintf("%012.0f", numbers[i])
      return all
    }
    function rank(release) {
      match(release, /^[^a-z]*/)
      return "v" padded(substr(release, 1, RLENGTH)) " " padded(substr(release, RLENGTH + 1))
    }
    BEGIN { newest = running }
    !/\.(old|bak|hmac|gz|xz|dpkg-[a-z]*)$/ && flavour($0) == flavour(running) && rank($0) > rank(newest) { newest = $0 }
    END { if (newest != running) print newest }'
}

# Debian can update a kernel and keep its release. The running kernel then names an older version of its package.
newer_build() {
  local running installed
  running=$(on_host uname -v | sed -n 's/.* Debian \([0-9][^ ]*\) .*/\1/p')
  [ -n "$running" ] || return 0
  # shellcheck disable=SC2016
  installed=$(on_host dpkg-query -W -f '${Version}' "linux-image-$1" 2>/dev/null) || return 0
  if on_host dpkg --compare-versions "$installed" gt "$running"; then log "$1 ($installed)"; fi
}

# Prints the kernel that a reboot should bring, or nothing.
newer_kernel() {
  local release
  release=$(on_host uname -r)
  newer_release "$release" | grep . || newer_build "$release"
}
