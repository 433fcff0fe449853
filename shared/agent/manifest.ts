import { ACCOUNT, accountWithRoles, type KubeObject, LABELS } from "../kube/rbac.ts";
import { CONTROLLER_LABEL, HOSTNAME_LABEL } from "../model/labels.ts";

/** Its account, its Deployment and its Secret. */
export const AGENT = { namespace: ACCOUNT.namespace, name: "fleetroll-agent" };

export interface AgentSetup {
  image: string;
  namespaces: string[];
  /** Without these the Secret has them, so that one manifest fits every cluster. */
  server?: string;
  cluster?: string;
}

function fromSecret(name: string, key: string, optional?: true): object {
  return { name, valueFrom: { secretKeyRef: { name: AGENT.name, key, optional } } };
}

function containerOf({ image, server, cluster }: AgentSetup): object {
  // Kubernetes would take `$(…)` in a URL for a variable.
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
  // Drains leave a pod with this key alone. Evicted, one that tolerates a cordon could come straight back, for ever.
  const labels = { ...LABELS, ...selector.matchLabels, [CONTROLLER_LABEL]: AGENT.name };
  const apart = { weight: 100, podAffinityTerm: { labelSelector: selector, topologyKey: HOSTNAME_LABEL } };
  const spec = {
    serviceAccountName: AGENT.name,
    automountServiceAccountToken: true,
    // The node's resolver. A drain may evict the cluster's own, and only the agent could lift that cordon.
    dnsPolicy: "Default",
    priorityClassName: "system-cluster-critical",
    nodeSelector: { "kubernetes.io/os": "linux" },
    tolerations: [{ operator: "Exists" }],
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      runAsGroup: 65532,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [containerOf(setup)],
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
