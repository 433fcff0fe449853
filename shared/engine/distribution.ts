import { flavorOfImage } from "../model/image.ts";
import type { KubeadmView, NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { parseVersion } from "../model/version.ts";
import type { ClusterReader } from "./cluster-reader.ts";
import { isServer } from "./roles.ts";

export type Detected =
  | { distribution: "k3s" | "rke2" }
  | { distribution: "kubeadm"; config: KubeadmView }
  /** `name` is for the inventory. */
  | { distribution: undefined; name: string; why: Condition };

interface Owner {
  name: string;
  is: string;
  instead: string;
  inVersion?: string;
  onNode?(node: NodeView): boolean;
}

function marked(...keys: string[]): (node: NodeView) => boolean {
  return ({ ownerMarks = [] }) => keys.some((key) => ownerMarks.includes(key));
}

const OWNERS: Owner[] = [
  { name: "eks", is: "run by EKS", instead: "eksctl upgrade, or the EKS API", inVersion: "-eks-" },
  { name: "gke", is: "run by GKE", instead: "gcloud container clusters upgrade", inVersion: "-gke." },
  { name: "k0s", is: "k0s", instead: "k0sctl, or its Autopilot", inVersion: "+k0s" },
  {
    ...{ name: "aks", is: "run by AKS", instead: "az aks upgrade" },
    onNode: ({ labels }) => "kubernetes.azure.com/cluster" in labels,
  },
  {
    ...{ name: "microk8s", is: "MicroK8s", instead: "snap refresh microk8s" },
    onNode: ({ labels }) => "microk8s.io/cluster" in labels,
  },
  {
    ...{ name: "talos", is: "Talos", instead: "talosctl upgrade-k8s" },
    onNode: ({ osImage = "" }) => osImage.startsWith("Talos"),
  },
  {
    ...{ name: "rke1", is: "RKE1", instead: "rke up, or Rancher" },
    onNode: marked("rke.cattle.io/internal-ip", "rke.cattle.io/external-ip"),
  },
  {
    ...{ name: "cluster-api", is: "owned by Cluster API or Rancher, which would undo an upgrade" },
    instead: "the version in its Cluster resource, or Rancher",
    onNode: marked("cluster.x-k8s.io/machine"),
  },
];
const OPENSHIFT: Owner = { name: "openshift", is: "OpenShift", instead: "oc adm upgrade" };

function unsupported(name: string, message: string): Detected {
  return { distribution: undefined, name, why: { reason: "UnsupportedDistribution", message } };
}

function ownedBy({ name, is, instead }: Owner): Detected {
  return unsupported(
    name,
    `This cluster is ${is}, so fleetroll leaves its Kubernetes alone. Upgrade it with ${instead}.`,
  );
}

/** An owner comes first, since its cluster also looks like one that has a recipe. `version` is the API server's. */
export async function detect(
  reader: Pick<ClusterReader, "read">,
  version: string,
  nodes: NodeView[],
): Promise<Detected> {
  const owner = OWNERS.find(
    ({ inVersion, onNode }) => (inVersion && version.includes(inVersion)) || (onNode && nodes.some(onNode)),
  );
  if (owner) return ownedBy(owner);
  const servers = nodes.filter(isServer);
  const telling = [...(servers.length > 0 ? servers : nodes).map(({ kubeletVersion }) => kubeletVersion), version];
  const flavor = telling.map((each) => parseVersion(each)?.flavor).find((each) => each !== undefined);
  if (flavor) return { distribution: flavor };
  if (await reader.read({ kind: "apiGroup", name: "config.openshift.io" })) return ownedBy(OPENSHIFT);
  const config = await reader.read({ kind: "kubeadmConfig" });
  if (config) return { distribution: "kubeadm", config };
  return unsupported(
    "kubernetes",
    "This cluster is neither k3s nor RKE2, and has no ConfigMap kube-system/kubeadm-config, so no recipe fits it. Upgrade it with the tool that installed it, or write a Plan.",
  );
}

/** Why a user's Plan must not run on a node that it selects. A recipe chooses its own nodes. */
export function wrongDistribution({ name, kubeletVersion }: NodeView, plan: Plan): Condition | undefined {
  const installs = !plan.recipe && isKubernetesUpgrade(plan) ? flavorOfImage(plan.spec.upgrade.image) : undefined;
  // A build from source has a commit in place of its number, as in `+k3s-1a2b3c4d`.
  if (!installs || !parseVersion(kubeletVersion) || kubeletVersion.includes(installs)) return undefined;
  const message = `Plan ${plan.metadata.name} installs ${installs}, but selects node ${name}, which reports ${kubeletVersion} and so is no ${installs} node. Narrow the Plan's nodeSelector or the Upgrade's clusters.`;
  return { reason: "WrongDistribution", message };
}
