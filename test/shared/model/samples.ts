import { describeIssue, formatPath } from "../../../shared/model/issues.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";

export function aPlan(spec = {}, metadata = {}) {
  return {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name: "agents", namespace: "ops", ...metadata },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      version: "v1.33.5+k3s1",
      upgrade: { image: "rancher/k3s-upgrade" },
      ...spec,
    },
  };
}

export function anUpgrade(spec = {}, metadata = {}) {
  return {
    apiVersion: "fleetroll/v1",
    kind: "Upgrade",
    metadata: { name: "nightly", ...metadata },
    spec: { clusters: {}, plans: ["agents"], ...spec },
  };
}

export function aSecret(fields = {}) {
  return { apiVersion: "v1", kind: "Secret", metadata: { name: "script", namespace: "ops" }, ...fields };
}

export function complaintsAbout(resource) {
  const { error } = resourceSchema.safeParse(resource, { error: describeIssue });
  return (error?.issues ?? []).map(({ path, message }) => `${formatPath(path)}: ${message}`).join("\n");
}

const container = {
  image: "registry.example.com:5000/tools/patch",
  command: ["sh", "-c"],
  args: ["echo $(SYSTEM_UPGRADE_NODE_NAME) ${HOME}\nexit 0\n"],
  envs: [
    { name: "DRY", value: "no" },
    { name: "TOKEN", valueFrom: { secretKeyRef: { name: "script", key: "token", optional: true } } },
  ],
  envFrom: [{ prefix: "X_", configMapRef: { name: "settings" } }],
  volumes: [{ name: "cache", source: "/var/cache", destination: "/cache" }],
  securityContext: {
    privileged: false,
    runAsUser: 0,
    capabilities: { add: ["SYS_BOOT"] },
    seLinuxOptions: { type: "spc_t" },
  },
};

export const fullPlan = aPlan(
  {
    version: "1.30",
    channel: "https://releases.example.com/stable",
    nodeSelector: {
      matchLabels: { disk: "" },
      matchExpressions: [{ key: "example.com/hold", operator: "DoesNotExist" }],
    },
    serviceAccountName: "patcher",
    secrets: [{ name: "script", path: "", ignoreUpdates: false, defaultMode: 0o755 }],
    tolerations: [{ key: "gpu", operator: "Equal", value: "true", effect: "NoExecute", tolerationSeconds: 30 }],
    exclusive: true,
    window: { days: ["0", "sa"], startTime: "9pm", endTime: "06:00", timeZone: "Asia/Kolkata" },
    jobActiveDeadlineSecs: -1,
    imagePullSecrets: [{ name: "mirror" }],
    priorityClassName: "system-node-critical",
    postCompleteDelay: "90s",
    postCompleteLabels: { "example.com/at": "$(LATEST_VERSION)", "example.com/hash": "$(LATEST_HASH)" },
    prepare: container,
    cordon: false,
    drain: {
      timeout: 600_000_000_000,
      gracePeriod: -1,
      ignoreDaemonSets: true,
      deleteEmptydirData: false,
      force: true,
      disableEviction: false,
      skipWaitForDeleteTimeout: 60,
      podSelector: { matchLabels: { app: "0755" } },
    },
    upgrade: container,
  },
  { labels: { team: "edge" }, annotations: { "upgrade.cattle.io/digest": "spec.upgrade.envs" } },
);

export const fullUpgrade = anUpgrade({
  clusters: { matchLabels: { region: "eu" } },
  poll: "15m",
  minReleaseAge: "2d",
  excludeVersions: ["v1.34.2+k3s1"],
  schedule: { cron: "0 2 * * sat", timeZone: "UTC", repeat: true },
  windows: [{ days: ["sat"], start: "22:00", duration: "6h", timeZone: "Europe/Kyiv" }],
  freezes: [
    { name: "sales", from: "2027-11-26", to: "2027-11-26", reason: "Soldes d'hiver" },
    { from: "2027-01-01T00:00:00Z", to: "2027-01-02T00:00:00+01:00" },
  ],
  override: { freezes: ["sales"], windows: true, until: "2027-11-26T06:00:00Z", reason: "fix" },
  strategy: { retries: 0, verifyTimeout: "10m", prePull: false },
  stages: [
    { name: "canary", clusters: { matchLabels: { ring: "0" } }, soak: "1h" },
    { name: "rest", approval: true, concurrency: "10%", maxFailures: 2, maxUnreachable: "0%" },
  ],
  checks: [
    {
      name: "alerts",
      prometheus: { url: "https://prom.example.com", query: 'up{c="$(CLUSTER)"} == 0' },
      secret: "prom",
    },
    { name: "shop", http: { url: "https://$(CLUSTER).example.com/healthz" }, timeout: "10m" },
    { name: "volumes", resource: { apiVersion: "longhorn.io/v1beta2", kind: "Volume", expression: "true" } },
  ],
  notify: [
    { webhook: "https://hooks.example.com/x", secret: "key" },
    { slack: { secret: "slack" }, events: ["Failed"] },
  ],
});

export const fullCluster = {
  apiVersion: "fleetroll/v1",
  kind: "Cluster",
  metadata: { name: "042", labels: { ring: "production" } },
  spec: { timeZone: "Europe/Berlin", windows: [{ start: "1am", duration: "3h" }], freezes: [], paused: false },
};
