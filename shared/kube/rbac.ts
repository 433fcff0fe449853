import type {
  V1ClusterRole,
  V1Deployment,
  V1Namespace,
  V1PolicyRule,
  V1RoleBinding,
  V1Secret,
  V1ServiceAccount,
} from "@kubernetes/client-node";
import { CONTROLLER_NAME, MANAGED_BY_LABEL } from "../model/labels.ts";
import type { NamespacedName } from "../model/observations.ts";
import { type Grant, grantsFor, isPath } from "../model/permissions.ts";

const RBAC = "rbac.authorization.k8s.io";
export const LABELS = { [MANAGED_BY_LABEL]: CONTROLLER_NAME };

/** Not in a Plan's namespace, where the Plan's pods could mount its token. */
export const ACCOUNT = { namespace: "kube-system", name: "fleetroll" };
export const ACCOUNT_TOKEN = { namespace: ACCOUNT.namespace, name: "fleetroll-token" };

/** A Role has the fields of a ClusterRole, and a ClusterRoleBinding those of a RoleBinding. */
export type KubeObject = (V1Namespace | V1ServiceAccount | V1Secret | V1ClusterRole | V1RoleBinding | V1Deployment) & {
  apiVersion: string;
  kind: string;
  metadata: { name: string };
};

export function privilegedNamespace(name: string): KubeObject {
  const labels = { ...LABELS, "pod-security.kubernetes.io/enforce": "privileged" };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

function roleWithBinding(account: NamespacedName, namespace: string | undefined, grants: Grant[]): KubeObject[] {
  const kind = namespace === undefined ? "ClusterRole" : "Role";
  const common = { apiVersion: `${RBAC}/v1`, kind, metadata: { name: account.name, namespace, labels: LABELS } };
  const rules = grants
    .filter((grant) => grant.namespace === namespace)
    .map(
      ({ group, resource, name, verbs }): V1PolicyRule =>
        isPath(resource)
          ? { nonResourceURLs: [resource], verbs }
          : { apiGroups: [group], resources: [resource], resourceNames: name ? [name] : undefined, verbs },
    );
  return [
    { ...common, rules },
    {
      ...common,
      kind: `${kind}Binding`,
      roleRef: { apiGroup: RBAC, kind, name: account.name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ];
}

/** In the order in which they can be created. `namespaces` are those of the Plans. */
export function accountWithRoles(account: NamespacedName, namespaces: string[]): KubeObject[] {
  const grants = grantsFor(namespaces);
  return [
    ...[...new Set(namespaces)]
      .filter((name) => name !== "default" && !name.startsWith("kube-"))
      .map(privilegedNamespace),
    {
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { ...account, labels: LABELS },
      automountServiceAccountToken: false,
    },
    ...[...new Set(grants.map(({ namespace }) => namespace))].flatMap((namespace) =>
      roleWithBinding(account, namespace, grants),
    ),
  ];
}

/** The account of a pipeline that connects to the cluster directly, with a token that does not expire. */
export function accountObjects(namespaces: string[]): KubeObject[] {
  return [
    ...accountWithRoles(ACCOUNT, namespaces),
    {
      apiVersion: "v1",
      kind: "Secret",
      type: "kubernetes.io/service-account-token",
      metadata: {
        ...ACCOUNT_TOKEN,
        labels: LABELS,
        annotations: { "kubernetes.io/service-account.name": ACCOUNT.name },
      },
    },
  ];
}
