export const OLD = "v1.33.4+k3s1";
export const NEW = "v1.34.1+k3s1";
/** For several etcd members, which the preflight does not let go from the etcd of `OLD` to that of `NEW`. */
export const OLD_MEMBER = "v1.34.0+k3s1";

const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";
export const SERVERS = { matchExpressions: [{ key: CONTROL_PLANE, operator: "Exists" }] };
export const WORKERS = { matchExpressions: [{ key: CONTROL_PLANE, operator: "DoesNotExist" }] };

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
