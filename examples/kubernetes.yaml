# Keeps k3s, RKE2 and kubeadm clusters on their stable release, with no Plan to write.
#
#   fleetroll plan -f examples/kubernetes.yaml
#   fleetroll run -f examples/kubernetes.yaml
#   fleetroll run -f examples/kubernetes.yaml --to v1.34.3
#
# A cluster that is several minors behind goes through each of them.
apiVersion: fleetroll/v1
kind: Upgrade
metadata:
  name: built-in
spec:
  clusters: {}
  kubernetes:
    channel: stable
    # For a site with no way to the internet, name the versions and the mirrors instead:
    # version: v1.34.5
    # via: [v1.32.13, v1.33.9]
    # registry: registry.example.com
    # binaries: https://mirror.example.com/kubernetes
  strategy:
    servers:
      drain: { timeout: 15m }
    workers:
      concurrency: 25%
      drain: { timeout: 15m, skipWaitForDeleteTimeout: 120 }
