import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { buildJob, jobDeadlineMs, jobName, jobTtlSeconds } from "../../../../shared/engine/jobs/plan-job.ts";
import { imageFor } from "../../../../shared/engine/jobs/plan-pod.ts";
import { aPlan } from "../../../support/engine.ts";
import { aJobInput } from "./plans.ts";

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
const podOf = (spec, changes) => buildJob(aJobInput({ plan: aPlan(spec), ...changes })).spec.template.spec;

describe("the upgrade Job", () => {
  it("is pinned to its node, tolerates every taint, and has the host", () => {
    const job = buildJob(aJobInput({ plan: aPlan({ serviceAccountName: "robot", priorityClassName: "high" }) }));
    expect(job.metadata).toMatchObject({ name: "job-1", namespace: "system-upgrade" });
    expect(job.spec).toMatchObject({ backoffLimit: 3, activeDeadlineSeconds: 900, podReplacementPolicy: "Failed" });
    expect(job.spec).not.toHaveProperty("ttlSecondsAfterFinished");
    const pod = job.spec.template.spec;
    expect(pod).toMatchObject({
      hostIPC: true,
      hostPID: true,
      hostNetwork: true,
      serviceAccountName: "robot",
      priorityClassName: "high",
      tolerations: [{ operator: "Exists" }],
      containers: [
        { name: "upgrade", image: "rancher/k3s-upgrade:v1.34.1-k3s1", securityContext: { privileged: true } },
      ],
    });
    expect(pod.containers[0]).not.toHaveProperty("imagePullPolicy");
    expect(pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
      { matchFields: [{ key: "metadata.name", operator: "In", values: ["w1"] }] },
    ]);
  });

  it.each([
    [false, "upgrade.cattle.io/plan", "agent-plan"],
    [true, "upgrade.cattle.io/exclusive", "true"],
  ])("with exclusive: %s, shares no node with a pod whose %s is %s", (exclusive, key, value) => {
    const pod = buildJob(aJobInput({ plan: aPlan({ exclusive }) })).spec.template.spec;
    expect(pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution).toEqual([
      {
        labelSelector: { matchExpressions: [{ key, operator: "In", values: [value] }] },
        topologyKey: "kubernetes.io/hostname",
      },
    ]);
  });

  it("marks Job and pod alike, and inherits all but the controller's and kubectl's keys", () => {
    const marks = { team: "a", "upgrade.cattle.io/controller": "other", "x.cattle.io/y": "z" };
    const annotations = { ...marks, "kubectl.kubernetes.io/restartedAt": "x" };
    const job = buildJob(aJobInput({ plan: aPlan({}, { labels: marks, annotations }), hash: "abc" }));
    for (const metadata of [job.metadata, job.spec.template.metadata]) {
      expect(metadata.annotations).toEqual({ team: "a", "fleetroll/node": "w1" });
      expect(metadata.labels).toEqual({
        team: "a",
        "upgrade.cattle.io/controller": "fleetroll",
        "upgrade.cattle.io/node": "w1",
        "upgrade.cattle.io/plan": "agent-plan",
        "upgrade.cattle.io/version": "v1.34.1-k3s1",
        "upgrade.cattle.io/exclusive": "false",
        "plan.upgrade.cattle.io/agent-plan": "abc",
      });
    }
  });

  it("puts the container's variables between the pod's and the Plan's", () => {
    const upgrade = { image: "own", envs: [{ name: "OWN", value: "$(SYSTEM_UPGRADE_NODE_NAME)" }] };
    const { env } = podOf({ upgrade }, { hash: "abc" }).containers[0];
    expect(env.map(({ name, value, valueFrom }) => `${name}=${value ?? valueFrom.fieldRef.fieldPath}`)).toEqual([
      "SYSTEM_UPGRADE_NODE_NAME=spec.nodeName",
      "SYSTEM_UPGRADE_POD_NAME=metadata.name",
      "SYSTEM_UPGRADE_POD_UID=metadata.uid",
      "OWN=$(SYSTEM_UPGRADE_NODE_NAME)",
      "SYSTEM_UPGRADE_PLAN_NAME=agent-plan",
      "SYSTEM_UPGRADE_PLAN_LATEST_HASH=abc",
      "SYSTEM_UPGRADE_PLAN_LATEST_VERSION=v1.34.1-k3s1",
    ]);
  });

  it("mounts the host, the pod's details and each Secret", () => {
    const secrets = [
      { name: "a" },
      { name: "b", path: "./x/", ignoreUpdates: true, defaultMode: 0o755 },
      { name: "c", path: "/c" },
    ];
    const pod = podOf({ secrets });
    expect(pod.containers[0].volumeMounts).toEqual([
      { name: "host-root", mountPath: "/host" },
      { name: "pod-info", mountPath: "/run/system-upgrade/pod", readOnly: true },
      { name: "secret-a", mountPath: "/run/system-upgrade/secrets/a", readOnly: true },
      { name: "secret-b", mountPath: "/run/system-upgrade/secrets/x", readOnly: true },
      { name: "secret-c", mountPath: "/c", readOnly: true },
    ]);
    expect(pod.volumes[3]).toEqual({
      name: "secret-b",
      secret: { secretName: "b", optional: true, defaultMode: 0o755 },
    });
  });

  it("gives dotted, long and repeated Secrets valid and distinct volumes", () => {
    const names = ["a.b", "a-b", "a-b", "x".repeat(200), "x".repeat(201)];
    const volumes = podOf({ secrets: names.map((name) => ({ name })) }).volumes.map(({ name }) => name);
    expect(new Set(volumes).size).toBe(7);
    for (const name of volumes) expect(name).toMatch(DNS_LABEL);
  });
});

it("gives prepare its own mount of a volume that upgrade declares", () => {
  const upgrade = { image: "own", volumes: [{ name: "v", source: "/real", destination: "/u" }] };
  const prepare = { image: "own", volumes: [{ name: "v", source: "/ignored", destination: "/p" }] };
  const pod = podOf({ upgrade, prepare }, { step: "prepare" });
  expect(pod.volumes.at(-1)).toEqual({ name: "v", hostPath: { path: "/real" } });
  expect(pod.containers[0].name).toBe("prepare");
  expect(pod.containers[0].volumeMounts.at(-1)).toEqual({ name: "v", mountPath: "/p" });
});

const own = { runAsUser: 7 };
const hostProcess = { windowsOptions: { hostProcess: true, runAsUserName: "NT AUTHORITY\\SYSTEM" } };
it.each([
  ["upgrade", "linux", undefined, { privileged: true, capabilities: { add: ["CAP_SYS_BOOT"] } }],
  ["upgrade", "linux", own, own],
  ["prepare", "linux", undefined, undefined],
  ["prepare", "linux", own, own],
  ["upgrade", "windows", undefined, hostProcess],
  ["upgrade", "windows", own, own],
  ["prepare", "windows", own, hostProcess],
])("%s on %s with the security context %j runs with %j", (step, os, securityContext, result) => {
  const node = { name: "w1", labels: { "kubernetes.io/os": os } };
  const pod = podOf({ [step]: { image: "own", securityContext } }, { step, node });
  expect(pod.containers[0].securityContext).toEqual(result);
});

it("pulls with the Plan's registry credentials, but without its command, its Secrets or the host", () => {
  const upgrade = { image: "own", args: ["reboot"], envFrom: [{ secretRef: { name: "token" } }] };
  const pod = podOf({ upgrade, secrets: [{ name: "token" }], imagePullSecrets: [{ name: "r" }] }, { step: "pull" });
  expect(pod).toMatchObject({
    imagePullSecrets: [{ name: "r" }],
    automountServiceAccountToken: false,
    containers: [{ name: "pull", image: "own:v1.34.1-k3s1", command: ["true"] }],
  });
  expect(JSON.stringify(pod)).not.toMatch(/host(?!name")|privileged|reboot|"token"/);
});

it.each([
  ["registry:5000/a", "registry:5000/a:v1-k3s1"],
  ["a:pinned", "a:pinned"],
  [`a@sha256:${"0".repeat(64)}`, `a@sha256:${"0".repeat(64)}`],
])("runs the image %s as %s", (image, result) => {
  expect(imageFor({ image }, "v1+k3s1")).toBe(result);
});

it.each([
  [undefined, 900_000],
  [-1, 900_000],
  [0, undefined],
  [30, 30_000],
])("takes jobActiveDeadlineSecs %s as %s ms", (jobActiveDeadlineSecs, ms) => {
  const plan = aPlan({ jobActiveDeadlineSecs });
  expect(jobDeadlineMs(plan)).toBe(ms);
  expect(buildJob(aJobInput({ plan })).spec.activeDeadlineSeconds).toBe(ms && ms / 1000);
});

it("keeps a Job for 15 minutes, or a minute past postCompleteDelay", () => {
  const ttls = [undefined, "1m", "1h"].map((postCompleteDelay) => jobTtlSeconds(aPlan({ postCompleteDelay })));
  expect(ttls).toEqual([900, 900, 3660]);
});

it("names Jobs readably, validly and distinctly", () => {
  const identity = { runId: "r", node: "w1.example", plan: "agent-plan", step: "upgrade", attempt: 1 };
  expect(jobName(identity)).toMatch(/^upgrade-agent-plan-w1-example-1-[0-9a-f]{12}$/);
  const name = fc.stringMatching(/^[a-b]{1,40}([.-][a-b]{1,40}){0,4}$/, { size: "large" });
  fc.assert(
    fc.property(name, name, fc.nat(), (node, plan, attempt) => {
      const changes = [
        {},
        { runId: "s" },
        { node: `${node}a` },
        { plan: `${plan}a` },
        { step: "pull" },
        { attempt: attempt + 1 },
      ];
      const names = changes.map((change) => jobName({ ...identity, node, plan, attempt, ...change }));
      expect(new Set(names).size).toBe(changes.length);
      for (const each of names) expect(each).toMatch(DNS_LABEL);
    }),
    { seed: 3, numRuns: 300 },
  );
});
