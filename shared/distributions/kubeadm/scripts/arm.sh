# shellcheck shell=busybox
# Step: saves what the upgrade replaces, and arms the timer. A server's timer leaves its control plane alone.
FOUND=$(version_of kubelet)
begin_arming
save_node
after_saving
gather_flags
HEALTH_URL=$({ node_file /var/lib/kubelet/config.yaml; cat /tmp/flags/[0-9]*; tr '\n' ' ' </tmp/flags/running; } 2>/dev/null | health_url)
if [ "$NODE_ROLE" = server ]; then arm "$HEALTH_URL" kubelet; else arm "$HEALTH_URL"; fi
