# shellcheck shell=sh
on_host acme backup --to "/var/backups/before-$KUBERNETES_VERSION"
log "snapshot: /var/backups/before-$KUBERNETES_VERSION"
