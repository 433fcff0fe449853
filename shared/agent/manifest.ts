import type { V1Container, V1EnvVar, V1PodSpec } from "@kubernetes/client-node";
import { ACCOUNT, accountWithRoles, type KubeObject, LABELS } from "../kube/rbac.ts";
import { CONTROLLER_LABEL, HOSTNAME_LABEL } from "../model/labels.ts";

/** The name of the agent's service account, Deployment and Secret. */
export const AGENT = { namespace: ACCOUNT.namespace, name: "fleetroll-agent" };

export interface AgentSetup {
  image: string;
  namespaces: string[];
  /** If left out, these come from the Secret, so that one manifest fits every cluster. */
  server?: string;
  cluster?: string;
}

function fromSecret(name: string, key: string, optional?: true): V1EnvVar {
  return { name, valueFrom: { secretKeyRef: { name: AGENT.name, key, optional } } };
}

function agentContainer({ image, server, cluster }: AgentSetup): V1Container {
  // Kubernetes would expand `$(NAME)` in the URL.
  const literal = server?.replaceAll("$", "$$$$");
  return {
    name: "agent",
    image,
    args: ["agent", "--server", literal ?? "$(FLEETROLL_SERVER)", "--cluster", cluster ?? "$(FLEETROLL_CLUSTER)"],
    env: [
      fromSecret("FLEETROLL_TOKEN", "token"),
      ...(server ? [] : [fromSecret("FLEETROLL_SERVER", "server")]),
      ...(cluster ? [] : [fromSecret("FLEETROLL_CLUSTER", "cluster")]),
      fromSecret("FLEETROLL_CA", "ca.crt", true),
      fromSecret("HTTPS_PROXY", "proxy", true),
    ],
    resources: { requests: { cpu: "10m", memory: "100Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
}

export function agentObjects(setup: AgentSetup): KubeObject[] {
  const selector = { matchLabels: { "app.kubernetes.io/name": AGENT.name } };
  // Drains skip a pod with the controller label. This pod tolerates cordons, so it could return after every eviction.
  const labels = { ...LABELS, ...selector.matchLabels, [CONTROLLER_LABEL]: AGENT.name };
  const onOtherNode = { weight: 100, podAffinityTerm: { labelSelector: selector, topologyKey: HOSTNAME_LABEL } };
  const spec: V1PodSpec = {
    serviceAccountName: AGENT.name,
    automountServiceAccountToken: true,
    // Use the node's resolver: a drain may evict the cluster's DNS, and only the agent could uncordon that node.
    dnsPolicy: "Default",
    priorityClassName: "system-cluster-critical",
    nodeSelector: { "kubernetes.io/os": "linux" },
    tolerations: [{ operator: "Exists" }],
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [onOtherNode] } },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      runAsGroup: 65532,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [agentContainer(setup)],
  };
  return [
    ...accountWithRoles(AGENT, setup.namespaces),
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { ...AGENT, labels: LABELS },
      spec: { selector, template: { metadata: { labels }, spec } },
    },
  ];
}
