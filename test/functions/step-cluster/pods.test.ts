import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OS_PATCH, plan } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const IMAGE = "rancher/k3s-upgrade:v1.34.1-k3s1";
const prepare = { image: "example.com/backup:1" };

describe("admission", () => {
  it.each([
    { message: undefined, words: ["violates PodSecurity", "kubectl label namespace system-upgrade"] },
    { message: 'admission webhook "policy.example.com" denied the request: no root', words: ["no root"] },
  ])("by a policy fails the node untouched, until a retry: $words.0", async ({ message, words }) => {
    const t = await useCluster([server("s1"), worker("w1")]);
    const policy = t.edge.refusePods({ by: "policy", message });
    await t.apply([plan("k3s", { drain: {}, prepare })], { strategy: { prePull: true } });

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "PodRejected", ...words, "not cordoned"));
    expect(t.lines()).toEqual([]);
    policy.release();
    await t.home.api.retry({ upgrade: "up" });
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("by a full quota blocks for as long as it takes, with no cordon", async () => {
    const t = await useCluster([server("s1")]);
    const quota = t.edge.refusePods({ by: "quota" });
    await t.apply([plan("k3s")]);

    expect((await t.after(5 * HOUR)).cluster).toMatchObject(saying("Blocked", "PodRejected", "exceeded quota"));
    expect(t.lines()).toEqual([]);
    quota.release();
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("that begins to refuse after the dry run is named, and leaves no cordon at the deadline", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { prepare })]);
    await t.until("podStarted s1 prepare");
    t.edge.refusePods({ by: "policy" });

    expect((await t.after(MINUTE)).cluster).toMatchObject(saying("Blocked", "PodRejected", "PodSecurity"));
    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "PodRejected", "PodSecurity", "not cordoned"));
  });

  it("that has cleared is not blamed for pods that then fail", async () => {
    const t = await useCluster([server("s1")], { timings: { backoffMs: 5 * MINUTE } });
    t.edge.script({ exitCode: 1, logs: ["disk full"] });
    await t.apply([plan("k3s", { prepare, jobActiveDeadlineSecs: 240 })]);
    await t.until("podStarted s1 prepare");
    const quota = t.edge.refusePods({ by: "quota" });
    await t.after(MINUTE);
    quota.release();

    expect((await t.after(MINUTE)).nodes.s1).toMatchObject({ reason: "JobRunning" });
    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "JobFailed", "disk full", "stays cordoned"));
  });
});

describe("an image that is not there", () => {
  it.each([
    { step: "upgrade", image: IMAGE, cordoned: true },
    { step: "pull", image: IMAGE, cordoned: false },
    { step: "prepare", image: prepare.image, cordoned: false },
  ] as const)("blocks the $step step, and resumes or fails at the deadline", async ({ step, image, cordoned }) => {
    for (const appears of [true, false]) {
      const t = await useCluster([server("s1"), worker("w1")]);
      const registry = t.edge.script({ step, imagePull: true });
      await t.apply([plan("k3s", { prepare })], { strategy: { prePull: step === "pull" } });

      expect((await t.after(10 * MINUTE)).cluster).toMatchObject(saying("Blocked", "ImagePull", image));
      expect(t.edge.node("s1").unschedulable).toBe(cordoned);
      if (appears) registry.release();

      const { status } = await t.ended();
      expect(status).toMatchObject(appears ? { phase: "Succeeded" } : saying("Failed", "ImagePull", image, "15m"));
      expect(t.edge.node("s1").unschedulable).toBe(false);
      expect(t.edge.jobs().filter(({ verdict }) => appears === false && !verdict)).toEqual([]);
    }
  });

  it("starts nothing when it appears after the node has failed", async () => {
    const t = await useCluster([server("s1")]);
    const registry = t.edge.script({ imagePull: true });
    await t.apply([plan("k3s")]);
    await t.ended();
    registry.release();

    await t.after(HOUR);
    expect(t.lines("podStarted")).toEqual([]);
  });

  it.each([
    { ran: true, paused: false },
    { ran: true, paused: true },
    { ran: false, paused: false },
  ])("keeps the cordon when the deadline takes the pod while fleetroll is away: %o", async ({ ran, paused }) => {
    const t = await useCluster([server("s1")]);
    const registry = t.edge.script({ imagePull: true, runMs: HOUR });
    await t.apply([plan("k3s")]);
    await t.after(MINUTE);
    await t.home.stop();
    if (ran) registry.release();
    await t.world.runFor(HOUR);
    if (paused) await t.home.api.pause({ upgrade: "up" });
    await t.home.restart();

    expect(t.lines("podStarted")).toHaveLength(Number(ran));
    expect((await t.after(MINUTE)).nodes.s1).toMatchObject(
      saying("Failed", "JobFailed", "may have run", "stays cordoned"),
    );
    expect(t.lines("uncordon")).toEqual([]);
  });

  it("keeps the cordon when its Job is deleted while fleetroll is away", async () => {
    const t = await useCluster([server("s1")]);
    const registry = t.edge.script({ imagePull: true, runMs: HOUR });
    await t.apply([plan("k3s")], { strategy: { retries: 0 } });
    await t.after(MINUTE);
    await t.home.stop();
    registry.release();
    await t.world.runFor(MINUTE);
    for (const job of t.edge.jobs()) t.edge.deleteJob(job);
    await t.world.runFor(MINUTE);
    await t.home.restart();

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "JobLost", "stays cordoned"));
  });

  it("keeps the cordon of a node that has stopped reporting on its pod", async () => {
    const t = await useCluster([worker("w1")]);
    t.edge.script({ imagePull: true });
    await t.apply([plan("os", OS_PATCH)]);
    await t.after(MINUTE);
    t.edge.setReady("w1", false);

    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Failed", message: naming("stays cordoned") });
  });

  it("does not start on a server when it appears while another is down", async () => {
    const t = await useCluster([server("s1"), server("s2"), server("s3")]);
    const registry = t.edge.script({ imagePull: true });
    await t.apply([plan("k3s")]);
    await t.after(MINUTE);
    t.edge.setReady("s2", false);
    await t.after(MINUTE);
    registry.release();

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "NodeNotReady", "s2"));
    expect(t.lines("podStarted", "uncordon")).toEqual(["uncordon s1"]);
    t.edge.setReady("s2", true);
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("is cured at once by a Plan that names a mirror", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ times: 1, imagePull: true });
    await t.apply([plan("k3s")]);
    await t.after(MINUTE);
    await t.apply([plan("k3s", { upgrade: { image: "mirror.example.com/k3s-upgrade" } })]);

    expect((await t.after(2 * MINUTE)).status).toMatchObject({ phase: "Succeeded" });
  });

  it("keeps the cordon of a node whose earlier pod had started", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ imagePull: true });
    t.edge.script({ times: 1, exitCode: 1 });
    await t.apply([plan("k3s")]);

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "ImagePull", "stays cordoned"));
  });
});

describe("the steps before the cordon", () => {
  it("are a pull, whatever its container does, and then a prepare", async () => {
    const t = await useCluster([server("s1")]);
    t.edge.script({ step: "pull", exitCode: 127 });
    await t.apply([plan("k3s", { prepare })], { strategy: { prePull: true } });

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.lines("jobCreated", "cordon")).toEqual([
      "jobCreated s1 pull",
      "jobCreated s1 prepare",
      "cordon s1",
      "jobCreated s1 upgrade",
    ]);
  });

  it.each([
    { script: { exitCode: 2, logs: ["no backup"] }, words: ["no backup"] },
    { script: { hold: true, logs: ["copying"] }, words: ["did not end within its deadline of 15m", "copying"] },
  ])("fail the node with no cordon: $script", async ({ script, words }) => {
    const t = await useCluster([server("s1"), worker("w1")]);
    t.edge.script({ step: "prepare", ...script });
    await t.apply([plan("k3s", { prepare })]);

    expect((await t.ended()).nodes.s1).toMatchObject(saying("Failed", "JobFailed", "prepare", ...words));
    expect(t.lines("jobCreated", "cordon")).toEqual(["jobCreated s1 prepare"]);
  });
});

describe("a Job", () => {
  it.each([
    { given: undefined, seconds: 900 },
    { given: -1, seconds: 900 },
    { given: 0, seconds: undefined },
    { given: 60, seconds: 60 },
  ])("has the deadline $seconds for $given, and the Upgrade's retries", async ({ given, seconds }) => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { jobActiveDeadlineSecs: given })], { strategy: { retries: 7 } });
    await t.ended();

    const [job] = t.manifests();
    expect(job?.spec.activeDeadlineSeconds).toBe(seconds);
    expect(job?.spec.backoffLimit).toBe(7);
    expect(job?.spec.template.spec.containers[0]).not.toHaveProperty("imagePullPolicy");
  });

  it("gets its namespace and service account made", async () => {
    const t = await useCluster([server("s1")]);
    await t.apply([plan("k3s", { serviceAccountName: "upgrader" })]);

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.manifests()[0]?.metadata.namespace).toBe("system-upgrade");
    expect(t.edge.counts().actions).toMatchObject({ createNamespace: 1, createServiceAccount: 1 });
  });

  it.each([
    { call: "createNamespace", reason: "NamespaceMissing", name: "ops" },
    { call: "createServiceAccount", reason: "ServiceAccountMissing", name: "ops/upgrader" },
    { call: "createJob", reason: "Forbidden", name: "jobs" },
  ] as const)("is Blocked, with no cordon, while $call is forbidden", async ({ call, reason, name }) => {
    const t = await useCluster([server("s1")]);
    const denial = t.edge.forbid(call);
    await t.apply([plan("k3s", { serviceAccountName: "upgrader" }, { namespace: "ops" })]);

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", reason, name));
    expect(t.lines()).toEqual([]);
    denial.release();
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.node("s1").kubeletVersion).toBe(NEW);
  });
});

describe("a Plan's Secret", () => {
  const place = { namespace: "system-upgrade", name: "patch" };
  const patch = plan("os", { ...OS_PATCH, secrets: [{ name: "patch" }] });
  const content = (script: string) => ({ type: "Opaque", data: { "run.sh": btoa(script) } });
  const file = (script: string) => ({ apiVersion: "v1", kind: "Secret", metadata: place, ...content(script) });

  it("is awaited in the cluster when the files do not bring it", async () => {
    const t = await useCluster([worker("w1")]);
    t.edge.addNamespace(place.namespace);
    await t.apply([patch]);

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "SecretMissing", "system-upgrade/patch"));
    expect(t.lines()).toEqual([]);
    t.edge.putSecret(place, content("true"));
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("is copied in, and when it changes is copied again and run again", async () => {
    const t = await useCluster([worker("w1")]);
    for (const script of ["one", "two"]) {
      await t.apply([patch, file(script)]);
      expect((await t.after(MINUTE)).status).toMatchObject({ phase: "Succeeded" });
      expect(t.edge.secret(place)).toEqual(content(script));
    }
    expect(t.lines("jobCreated")).toHaveLength(2);
  });

  it("is never written over somebody else's", async () => {
    const t = await useCluster([worker("w1")]);
    t.edge.addNamespace(place.namespace);
    t.edge.putSecret(place, content("theirs"));
    await t.apply([patch, file("ours")]);

    expect((await t.after(HOUR)).cluster).toMatchObject(saying("Blocked", "SecretConflict", "system-upgrade/patch"));
    expect(t.edge.secret(place)).toEqual(content("theirs"));
    expect(t.lines()).toEqual([]);
    t.edge.putSecret(place, content("ours"));
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("that is deleted just before the Job is named, and leaves no cordon", async () => {
    const t = await useCluster([worker("w1")]);
    t.edge.addNamespace(place.namespace);
    t.edge.putSecret(place, content("true"));
    await t.apply([patch]);
    await t.until("jobCreated w1 upgrade");
    t.edge.deleteSecret(place);

    expect((await t.after(90 * SECOND)).cluster).toMatchObject(
      saying("Blocked", "PodNotStarting", '"patch" not found'),
    );
    await t.after(HOUR);
    expect(t.edge.node("w1").unschedulable).toBe(false);
  });

  it("is no cause to run again after an edit that leaves the hash, and apply says so", async () => {
    const t = await useCluster([worker("w1")]);
    await t.apply([plan("os", OS_PATCH)]);
    await t.ended();
    const { notes, warnings } = await t.apply([plan("os", { ...OS_PATCH, upgrade: { image: "example.com/other" } })]);

    expect([...notes, ...warnings]).toContainEqual(naming("os", "not run again"));
    await t.after(HOUR);
    expect(t.lines("jobCreated")).toHaveLength(1);
  });
});
