import type { NodeView } from "../model/observations.ts";

/** A platform that manages its own Kubernetes. Its clusters look like a supported distribution's, and must be left alone. */
export interface UnsupportedPlatform {
  /** For the inventory. */
  name: string;
  /** Follows "This cluster is ". */
  is: string;
  /** Follows "Upgrade it with ". */
  instead: string;
  /** It is detected by this text in the API server's version, or by any one node, or by an API group. */
  inVersion?: string;
  onNode?(node: NodeView): boolean;
  apiGroup?: string;
}

function annotated(...keys: string[]): (node: NodeView) => boolean {
  return ({ ownerMarks = [] }) => keys.some((key) => ownerMarks.includes(key));
}

function labelled(key: string): (node: NodeView) => boolean {
  return ({ labels }) => key in labels;
}

export const UNSUPPORTED_PLATFORMS: UnsupportedPlatform[] = [
  { name: "eks", is: "run by EKS", instead: "eksctl upgrade, or the EKS API", inVersion: "-eks-" },
  { name: "gke", is: "run by GKE", instead: "gcloud container clusters upgrade", inVersion: "-gke." },
  { name: "k0s", is: "k0s", instead: "k0sctl, or its Autopilot", inVersion: "+k0s" },
  { name: "aks", is: "run by AKS", instead: "az aks upgrade", onNode: labelled("kubernetes.azure.com/cluster") },
  { name: "microk8s", is: "MicroK8s", instead: "snap refresh microk8s", onNode: labelled("microk8s.io/cluster") },
  {
    name: "talos",
    is: "Talos",
    instead: "talosctl upgrade-k8s",
    onNode: ({ osImage = "" }) => osImage.startsWith("Talos"),
  },
  {
    name: "rke1",
    is: "RKE1",
    instead: "rke up, or Rancher",
    onNode: annotated("rke.cattle.io/internal-ip", "rke.cattle.io/external-ip"),
  },
  {
    name: "cluster-api",
    is: "owned by Cluster API or Rancher, which would undo an upgrade",
    instead: "the version in its Cluster resource, or Rancher",
    onNode: annotated("cluster.x-k8s.io/machine"),
  },
  { name: "openshift", is: "OpenShift", instead: "oc adm upgrade", apiGroup: "config.openshift.io" },
];
