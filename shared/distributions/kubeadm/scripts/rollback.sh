# shellcheck shell=busybox
# What kubeadm's rollback steps share.

# The saved kubeadm may have been ahead of its kubelet.
has_saved_kubeadm() { $USES_SAVED && grep -qF "kubeadm $V " "$HOST$SAVED/programs"; }

# A digest alone tells no version.
control_plane_version() { api_server_version | grep . || version_of kubelet; }
is_same_minor() { [ "$(minor_of "$(control_plane_version)")" = "$MINOR" ]; }
