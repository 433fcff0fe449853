import { stringify } from "yaml";
import { ETCD_TAG, imageName } from "./images.ts";
import { FROM } from "./tools.ts";

export const NODE = "guest";
export const GUEST_ADDRESS = "10.0.2.15";

const KUBELET_UNIT = `[Unit]
After=containerd.service
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/local/bin/kubelet
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
`;

// A drop-in that replaces the command, as on a node that was set up by kubeadm's manual.
const KUBELET_DROP_IN = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
`;

const POD_NETWORK = {
  cniVersion: "0.4.0",
  name: "pods",
  plugins: [{ type: "ptp", ipam: { type: "host-local", subnet: "10.244.0.0/24", routes: [{ dst: "0.0.0.0/0" }] } }],
};

// An emulated processor is too slow to keep a leader's lease.
const UNELECTED = { extraArgs: [{ name: "leader-elect", value: "false" }] };

const KUBEADM_CONFIGURATION = [
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "InitConfiguration",
    nodeRegistration: { imagePullPolicy: "Never", taints: [] },
    skipPhases: ["addon/coredns", "addon/kube-proxy"],
    timeouts: { controlPlaneComponentHealthCheck: "15m", kubeletHealthCheck: "10m", kubernetesAPICall: "5m" },
  },
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "ClusterConfiguration",
    kubernetesVersion: FROM,
    apiServer: { certSANs: ["127.0.0.1"] },
    controllerManager: UNELECTED,
    scheduler: UNELECTED,
    etcd: { local: { imageTag: ETCD_TAG } },
    dns: { disabled: true },
    proxy: { disabled: true },
  },
];

const FIRST_BOOT = `set -eu
for archive in /root/images/*.tar; do ctr -n k8s.io images import "$archive"; done
rm -r /root/images
kubeadm init --config /root/kubeadm.yaml
kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system create -f /root/coredns.yaml
`;

function containerdConfiguration(pause: string): string {
  return `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pause}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
`;
}

/** kubeadm's preflight reads CoreDNS's version and Corefile. There is no CoreDNS to run, so it has no replicas. */
function idleCoreDns(image: string): object[] {
  const labels = { "k8s-app": "kube-dns" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "coredns", image }] } };
  return [
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "coredns" }, data: { Corefile: ".:53 {\n  errors\n}\n" } },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: "coredns", labels },
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    },
  ];
}

function yaml(documents: object[]): string {
  return documents.map((document) => stringify(document, { aliasDuplicateObjects: false })).join("---\n");
}

/** What is written into a fresh Debian, by path. */
export async function guestFiles(): Promise<Record<string, string>> {
  return {
    "etc/hostname": `${NODE}\n`,
    "etc/hosts": `127.0.0.1 localhost\n${GUEST_ADDRESS} ${NODE}\n`,
    "etc/resolv.conf": "",
    "etc/systemd/network/eth0.network": `[Match]\nName=eth0\n[Network]\nAddress=${GUEST_ADDRESS}/24\nGateway=10.0.2.2\n`,
    "etc/modules-load.d/kubernetes.conf": "overlay\nbr_netfilter\n",
    "etc/sysctl.d/kubernetes.conf": "net.ipv4.ip_forward = 1\n",
    "etc/cni/net.d/10-pods.conflist": JSON.stringify(POD_NETWORK),
    "etc/containerd/config.toml": containerdConfiguration(await imageName(FROM, "pause")),
    "etc/systemd/system/kubelet.service": KUBELET_UNIT,
    "etc/systemd/system/kubelet.service.d/10-kubeadm.conf": KUBELET_DROP_IN,
    "root/kubeadm.yaml": yaml(KUBEADM_CONFIGURATION),
    "root/coredns.yaml": yaml(idleCoreDns(await imageName(FROM, "coredns"))),
    "root/first-boot.sh": FIRST_BOOT,
  };
}
