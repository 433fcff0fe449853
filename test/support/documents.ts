export const OLD = "v1.33.4+k3s1";
export const NEW = "v1.34.1+k3s1";
export const NEWER = "v1.34.2+k3s1";
/** For several etcd members, which the preflight does not let go from the etcd of `OLD` to that of `NEW`. */
export const OLD_MEMBER = "v1.34.0+k3s1";

export const CHANNEL = "https://releases.example.com/channels/stable";

const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
export const SERVERS = { matchExpressions: [{ key: CONTROL_PLANE, operator: "Exists" }] };
export const WORKERS = { matchExpressions: [{ key: CONTROL_PLANE, operator: "DoesNotExist" }] };

/** Fields of a Plan. With `OS_IMAGE` it changes no Kubernetes version, so workers need no server beside them. */
export const DRAIN = { drain: {} };
export const OS_IMAGE = { upgrade: { image: "example.com/patch" } };
export const OS_PATCH = { version: "2027.1", ...OS_IMAGE };

/** Fields of an Upgrade. */
export const NO_RETRIES = { strategy: { retries: 0 } };

/** By default a k3s upgrade of every node to `NEW`, one at a time, with a cordon. */
export function plan(name: string, spec: object = {}, metadata: object = {}): object {
  const target = "channel" in spec ? {} : { version: NEW };
  return {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name, ...metadata },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      cordon: true,
      ...target,
      upgrade: { image: "rancher/k3s-upgrade" },
      ...spec,
    },
  };
}

export function upgrade(name: string, plans: string[], spec: object = {}): object {
  return { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name }, spec: { clusters: {}, plans, ...spec } };
}

export function patchPlan(spec: object = {}, name = "patch"): object {
  return plan(name, { ...OS_PATCH, ...spec });
}

/** The Upgrade `up`, of the Plans among the documents. */
export function upgradeOf(documents: object[], spec: object = {}): object {
  const plans = (documents as { kind: string; metadata: { name: string } }[]).filter(({ kind }) => kind === "Plan");
  const names = plans.map(({ metadata }) => metadata.name);
  return upgrade("up", names, spec);
}

/** An Upgrade that uses a built-in recipe instead of Plans. */
export function recipeUpgrade(kubernetes: object, spec: object = {}, name = "up"): object {
  return {
    apiVersion: "fleetroll/v1",
    kind: "Upgrade",
    metadata: { name },
    spec: { clusters: {}, kubernetes, ...spec },
  };
}

export function cluster(name: string, spec: object = {}, labels?: object): object {
  return { apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name, labels }, spec };
}

export function calendar(name: string, spec: object = {}): object {
  return { apiVersion: "fleetroll/v1", kind: "Calendar", metadata: { name }, spec: { clusters: {}, ...spec } };
}

export function secret(name: string, stringData: object): object {
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData };
}
