import { stringify } from "yaml";
import { AGENT_BASE, ETCD_TAG, imageName } from "./images.ts";
import { FROM } from "./tools.ts";

/** The worker is installed from deb packages, and the servers from plain programs. */
export const NODES = {
  server: { address: "10.1.0.11", processors: 2 },
  worker: { address: "10.1.0.12", processors: 1 },
  server2: { address: "10.1.0.13", processors: 2 },
};
export type NodeName = keyof typeof NODES;

/** Each guest's own address on its uplink, and where it finds the services of this machine. */
export const GUEST_ADDRESS = "10.0.2.15";
export const HOST_ADDRESS = "10.0.2.100";
export const PORTS = { mirror: 80, registry: 5000, pipeline: 7600 };
export const MIRROR = `http://${HOST_ADDRESS}`;
export const SIGNING_KEY = "/etc/apt/keyrings/mirror.asc";

const API_SERVER = `${NODES.server.address}:6443`;

export function kubeletFiles(folder: string) {
  const unit = `[Unit]
After=containerd.service
StartLimitIntervalSec=0
[Service]
ExecStart=${folder}/kubelet
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
`;
  // A drop-in that replaces the command, as on a node that was set up by kubeadm's manual.
  const dropIn = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=${folder}/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;
  return { unit, dropIn };
}

// Pods reach their node's networks, and not each other.
const POD_NETWORK = {
  cniVersion: "0.4.0",
  name: "pods",
  plugins: [
    {
      type: "ptp",
      ipMasq: true,
      ipam: { type: "host-local", subnet: "10.244.0.0/24", routes: [{ dst: "0.0.0.0/0" }] },
    },
  ],
};

// There is no kube-proxy, and this is the one Service that a pod needs.
const KUBERNETES_SERVICE = `[Service]
Type=oneshot
ExecStart=/usr/sbin/iptables -t nat -A PREROUTING -d 10.96.0.1 -p tcp -j DNAT --to-destination ${API_SERVER}
[Install]
WantedBy=multi-user.target
`;

// An emulated processor is too slow to keep a leader's lease.
const UNELECTED = { extraArgs: [{ name: "leader-elect", value: "false" }] };
const TIMEOUTS = { controlPlaneComponentHealthCheck: "15m", kubeletHealthCheck: "10m", kubernetesAPICall: "5m" };

const KUBEADM_CONFIGURATION = [
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "InitConfiguration",
    localAPIEndpoint: { advertiseAddress: NODES.server.address },
    nodeRegistration: { taints: [] },
    skipPhases: ["addon/coredns", "addon/kube-proxy"],
    timeouts: TIMEOUTS,
  },
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "ClusterConfiguration",
    kubernetesVersion: FROM,
    controlPlaneEndpoint: API_SERVER,
    apiServer: { certSANs: ["127.0.0.1"] },
    controllerManager: UNELECTED,
    scheduler: UNELECTED,
    etcd: { local: { imageTag: ETCD_TAG } },
    dns: { disabled: true },
    proxy: { disabled: true },
  },
];

function containerdConfiguration(pause: string): string {
  return `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pause}"
cni.bin_dir = "/usr/lib/cni"
registry.mirrors."*".endpoint = ["http://${HOST_ADDRESS}:${PORTS.registry}"]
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
  const hosts = Object.entries(NODES).map(([name, { address }]) => `${address} ${name}\n`);
  return {
    "etc/hosts": `127.0.0.1 localhost\n${hosts.join("")}`,
    "etc/resolv.conf": "",
    "etc/machine-id": "",
    "etc/apt/sources.list": "",
    "etc/systemd/network/eth0.network": `[Match]\nName=eth0\n[Network]\nAddress=${GUEST_ADDRESS}/24\nGateway=10.0.2.2\n`,
    "etc/systemd/system/kubernetes-service.service": KUBERNETES_SERVICE,
    "etc/modules-load.d/kubernetes.conf": "overlay\nbr_netfilter\n",
    "etc/sysctl.d/kubernetes.conf": "net.ipv4.ip_forward = 1\n",
    "etc/cni/net.d/10-pods.conflist": JSON.stringify(POD_NETWORK),
    "etc/containerd/config.toml": containerdConfiguration(await imageName(FROM, "pause")),
    "root/kubeadm.yaml": yaml(KUBEADM_CONFIGURATION),
    "root/coredns.yaml": yaml(idleCoreDns(await imageName(FROM, "coredns"))),
  };
}

/** Turns a copy of that Debian into a node that is ready for kubeadm. */
export function installScript(name: NodeName, repository: string): string {
  const { address } = NODES[name];
  const { unit, dropIn } = kubeletFiles("/usr/local/bin");
  const fromPackages = `echo 'deb [signed-by=${SIGNING_KEY}] ${MIRROR}/${repository}/ /' >/etc/apt/sources.list.d/kubernetes.list
apt-get update
apt-get install -y ${["kubeadm", "kubelet", "kubectl"].map((each) => `${each}=${FROM.slice(1)}-1.1`).join(" ")}
apt-mark hold kubeadm kubelet kubectl
ctr -n k8s.io images pull --plain-http ${AGENT_BASE.replace("docker.io", `${HOST_ADDRESS}:${PORTS.registry}`)} >/dev/null`;
  const fromPrograms = `for name in kubeadm kubelet kubectl; do
  curl -fsS -o /usr/local/bin/$name ${MIRROR}/${FROM}/bin/linux/amd64/$name
  chmod +x /usr/local/bin/$name
done
mkdir /etc/systemd/system/kubelet.service.d
cat >/etc/systemd/system/kubelet.service <<'END'\n${unit}END
cat >/etc/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'\n${dropIn}END`;
  return `set -eu
echo ${name} >/etc/hostname
hostname ${name}
printf '[Match]\\nName=eth1\\n[Network]\\nAddress=${address}/24\\n' >/etc/systemd/network/eth1.network
networkctl reload
echo KUBELET_EXTRA_ARGS=--node-ip=${address} >/etc/default/kubelet
${name === "worker" ? fromPackages : fromPrograms}
systemctl enable kubelet
`;
}
