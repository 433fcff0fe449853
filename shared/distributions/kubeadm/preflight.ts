import { sameData } from "../../data/digest.ts";
import { ClusterError } from "../../errors.ts";
import type { Answer, KubeadmEdits, ManifestEdits } from "../../model/observations.ts";
import { listOf } from "../../text/wording.ts";
import type { DistributionPreflight, DistributionFinding as Finding } from "../distribution.ts";

const MAX_NAMED = 40;
const SECTIONS: Record<ManifestEdits["component"], string> = {
  etcd: "etcd.local",
  "kube-apiserver": "apiServer",
  "kube-controller-manager": "controllerManager",
  "kube-scheduler": "scheduler",
};
const SEE_DIFF = "To see them, run on a server: kubeadm upgrade diff VERSION";
const UNLESS_PATCHED = ", unless the folder in kubernetes.patches has the same";

function unchecked(what: string, cause: string): Finding {
  const message = `Edits by hand to ${what}, which kubeadm will undo, could not be looked for. ${cause}`;
  return { effect: "warns", reason: "ManifestEdited", message };
}

function manifestFinding(edits: ManifestEdits, nodes: string[], patched: boolean): Finding {
  const { component, flags, volumes, knownMinor } = edits;
  const lost = listOf([...flags.map((flag) => `--${flag}`), ...volumes.map((name) => `the volume ${name}`)], MAX_NAMED);
  const fields = [
    ...(flags.length > 0 ? ["extraArgs"] : []),
    ...(volumes.length > 0 ? [component === "etcd" ? "dataDir" : "extraVolumes"] : []),
  ].map((field) => `${SECTIONS[component]}.${field}`);
  const proviso = patched ? UNLESS_PATCHED : knownMinor ? "" : ", unless this minor's kubeadm sets the same by itself";
  const blocks = !patched && knownMinor;
  const message = [
    `kubeadm will write the manifest of ${component} on ${listOf(nodes)} anew, and so drop or reset ${lost}${proviso}.`,
    `Put what must stay in ${listOf(fields)} (kubectl -n kube-system edit configmap kubeadm-config), or in a folder that kubernetes.patches names.`,
    ...(blocks ? ["To go on without, give the Upgrade ignore: [ManifestEdited], or run --ignore ManifestEdited."] : []),
  ].join(" ");
  return { effect: blocks ? "blocks" : "warns", reason: "ManifestEdited", message, node: nodes[0] };
}

function manifestFindings({ manifests }: KubeadmEdits, servers: string[], patched: boolean): Finding[] {
  const edited = manifests.filter(
    ({ node, flags, volumes }) => servers.includes(node) && flags.length + volumes.length > 0,
  );
  const editsIn = ({ component, flags, volumes }: ManifestEdits): object => ({ component, flags, volumes });
  // Servers with the same edits get the same message, of which the preflight keeps one.
  const findings = edited.map((edits) => {
    const nodes = edited.filter((other) => sameData(editsIn(other), editsIn(edits))).map(({ node }) => node);
    return manifestFinding(edits, nodes, patched);
  });
  const unseen = servers.filter(
    (server) => !manifests.some(({ node, component }) => node === server && component === "kube-apiserver"),
  );
  if (unseen.length === 0) return findings;
  const cause = `The API shows no kube-apiserver pod there. ${SEE_DIFF}`;
  return [...findings, unchecked(`the static pods of ${listOf(unseen)}`, cause)];
}

/** Only a warning: kubeadm itself copies in the proxy variables of whoever runs it, and a webhook may add others. */
function variableFindings({ manifests }: KubeadmEdits, servers: string[], patched: boolean): Finding[] {
  const having = manifests.filter(({ node, variables }) => servers.includes(node) && variables.length > 0);
  if (having.length === 0) return [];
  const lost = listOf([...new Set(having.flatMap(({ variables }) => variables))], MAX_NAMED);
  const components = listOf([...new Set(having.map(({ component }) => component))], MAX_NAMED);
  const nodes = listOf([...new Set(having.map(({ node }) => node))]);
  const message = `kubeadm will drop ${lost} from the environment of ${components} on ${nodes}${patched ? UNLESS_PATCHED : ""}. Put what must stay in extraEnvs in the ConfigMap kubeadm-config, or in a folder that kubernetes.patches names.`;
  return [{ effect: "warns", reason: "ManifestEdited", message }];
}

function coreDnsFindings({ coreDns }: KubeadmEdits, patched: boolean): Finding[] {
  if (!coreDns) {
    const message = "The credential may not list deployments, so edits to CoreDNS that kubeadm will undo are not seen.";
    return [{ effect: "warns", reason: "Forbidden", message, unchecked: true }];
  }
  if (coreDns.length === 0) return [];
  const message = [
    `kubeadm will write the Deployment kube-system/coredns anew, and so undo what kubectl has changed in its ${listOf(coreDns, MAX_NAMED)}${patched ? UNLESS_PATCHED : ""}.`,
    "Put that in a corednsdeployment patch in a folder that kubernetes.patches names, or set dns.disabled in kubeadm-config and upgrade CoreDNS yourself.",
    ...(patched ? [] : ["To go on without, give the Upgrade ignore: [CoreDnsEdited], or run --ignore CoreDnsEdited."]),
  ].join(" ");
  return [{ effect: patched ? "warns" : "blocks", reason: "CoreDnsEdited", message }];
}

/** Finds manual edits that `kubeadm upgrade` would undo. Patches are on the nodes and cannot be read, so with them it only warns. */
export async function checkManualEdits({ reader, spec, steps }: DistributionPreflight): Promise<Finding[]> {
  const controlPlane = steps.filter(({ part }) => part === "apply" || part === "control-plane");
  const servers = [...new Set(controlPlane.map(({ node }) => node.name))];
  if (servers.length === 0) return [];
  const edits = await reader.read({ kind: "kubeadmEdits" }).catch((error: unknown): Answer<"kubeadmEdits"> => {
    if (error instanceof ClusterError && error.reason === "Forbidden") return { unread: error.message };
    throw error;
  });
  if ("unread" in edits) {
    // An older agent has a warning of its own, which says how to update it.
    const { olderAgent } = await reader.read({ kind: "identity" });
    const cause = olderAgent ? `The cluster's agent is too old for that. ${SEE_DIFF}` : edits.unread;
    return [unchecked("the static pods and to CoreDNS", cause)];
  }
  const patched = spec.kubernetes?.patches !== undefined;
  return [
    ...manifestFindings(edits, servers, patched),
    ...coreDnsFindings(edits, patched),
    ...variableFindings(edits, servers, patched),
  ];
}
