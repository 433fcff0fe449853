import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { scratchFolder } from "../test/support/processes.ts";

export const TARGET = "v1.34.1+k3s1";
export const NAMESPACE = "system-upgrade";
export const ACCOUNT = "system-upgrade";
const IMAGE = "rancher/k3s-upgrade";

function write(name: string, content: string): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

export function writePlan(concurrency: number, more: object = {}): string {
  const plan = {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name: "agent-plan", namespace: NAMESPACE },
    spec: {
      concurrency,
      cordon: true,
      nodeSelector: { matchLabels: { "kubernetes.io/os": "linux" } },
      serviceAccountName: ACCOUNT,
      version: TARGET,
      upgrade: { image: IMAGE },
      ...more,
    },
  };
  return write("plan.yaml", stringify(plan));
}

/** The bare script's Job. Like fleetroll's, its pod is placed by the scheduler. */
export function writeJobTemplate(): string {
  const tag = TARGET.replace("+", "-");
  const onNode = { matchFields: [{ key: "metadata.name", operator: "In", values: ["NODE_NAME"] }] };
  const pod = {
    restartPolicy: "Never",
    serviceAccountName: ACCOUNT,
    hostPID: true,
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } } },
    tolerations: [{ operator: "Exists" }],
    volumes: [{ name: "host-root", hostPath: { path: "/" } }],
    containers: [
      {
        name: "upgrade",
        image: `${IMAGE}:${tag}`,
        env: [{ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: tag }],
        securityContext: { privileged: true },
        volumeMounts: [{ name: "host-root", mountPath: "/host" }],
      },
    ],
  };
  const metadata = { name: `upgrade-NODE_NAME-${randomBytes(4).toString("hex")}`, namespace: NAMESPACE };
  return write("job.json", JSON.stringify({ metadata, spec: { template: { spec: pod } } }));
}
