import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD, plan } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming, saying } from "../../support/report.ts";
import { type TestCluster, useCluster } from "../../support/sandbox-cluster.ts";

const PRE_PULL = { strategy: { prePull: true } };
const HELD_UP = [{ noRoom: true }, { injected: "init" }] as const;
const ENDLESS = [{ injected: "sidecar" }, { hold: true }] as const;

function timeOf({ edge }: TestCluster, type: string, step?: string): number {
  return (
    edge.history.find((entry) => entry.type === type && (!step || ("step" in entry && entry.step === step)))?.at ??
    Number.NaN
  );
}

function oneWorker(): Promise<TestCluster> {
  return useCluster([server("s1", { version: NEW }), worker("w1")]);
}

describe("a pull pod", () => {
  it.each(HELD_UP)("that cannot start is given up after 30 s, before the cordon: %o", async (script) => {
    const t = await oneWorker();
    t.edge.script({ step: "pull", ...script });
    await t.apply([plan("k3s", { drain: {} })], PRE_PULL);

    expect((await t.ended()).nodes.w1).toMatchObject({
      phase: "Succeeded",
      warnings: [naming("w1", "after the drain")],
    });
    expect(t.lines("jobCreated", "jobDeleted", "cordon")).toEqual([
      "jobCreated w1 pull",
      "jobDeleted w1 pull",
      "cordon w1",
      "jobCreated w1 upgrade",
    ]);
    const waitedMs = timeOf(t, "cordon") - timeOf(t, "jobCreated");
    expect([waitedMs >= 30 * SECOND, waitedMs <= 40 * SECOND]).toEqual([true, true]);
  });

  it("that finds room in time runs before the cordon", async () => {
    const t = await oneWorker();
    const room = t.edge.script({ step: "pull", noRoom: true });
    await t.apply([plan("k3s")], PRE_PULL);
    await t.after(20 * SECOND);
    room.release();
    await t.ended();

    expect(t.lines("podStarted", "cordon")).toEqual(["podStarted w1 pull", "cordon w1", "podStarted w1 upgrade"]);
  });

  it.each(ENDLESS)("that never ends does not make the drained node wait: %o", async (script) => {
    const t = await oneWorker();
    t.edge.script({ step: "pull", ...script });
    await t.apply([plan("k3s", { drain: {} })], PRE_PULL);

    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(timeOf(t, "jobCreated", "upgrade") - timeOf(t, "cordon")).toBeLessThan(6 * SECOND);
  });

  it("does not get the priority with which the upgrade pod may preempt others", async () => {
    const t = await oneWorker();
    await t.apply([plan("k3s", { priorityClassName: "system-node-critical" })], PRE_PULL);
    await t.ended();

    expect(t.manifests().map(({ spec }) => spec.template.spec.priorityClassName)).toEqual([
      undefined,
      "system-node-critical",
    ]);
  });

  it.each([
    ...[...HELD_UP, ...ENDLESS].map((script) => ({ script, from: OLD, to: NEW, kubeadm: undefined })),
    ...[...HELD_UP, ENDLESS[0]].map((script) => ({
      script,
      from: "v1.33.4",
      to: "v1.34.1",
      kubeadm: { version: "v1.33.4" },
    })),
  ])("does not stop the recipe that goes to $to: $script", async ({ script, from, to, kubeadm }) => {
    const t = await useCluster([server("s1", { version: from }), worker("w1", { version: from })], { kubeadm });
    t.edge.script({ step: "pull", ...script });
    await t.apply([], { plans: undefined, kubernetes: { version: to } });

    expect((await t.after(3 * MINUTE)).status.phase).toBe("Succeeded");
    expect(t.edge.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual([to, to]);
  });
});

describe("a sidecar that keeps a pod running", () => {
  it.each(["prepare", "upgrade"] as const)("does not hold up a %s container that has succeeded", async (step) => {
    const t = await oneWorker();
    t.edge.script({ step, injected: "sidecar" });
    await t.apply([plan("k3s", { prepare: { image: "example.com/backup" } })]);

    expect((await t.after(30 * SECOND)).status.phase).toBe("Succeeded");
    expect(t.lines("podStarted")).toHaveLength(2);
    expect(t.edge.pods().filter(({ phase }) => phase === "Running")).toEqual([]);
  });

  it("does not hide an upgrade container that has failed", async () => {
    const t = await oneWorker();
    t.edge.script({ injected: "sidecar", exitCode: 3, logs: ["disk full"] });
    await t.apply([plan("k3s")]);

    expect((await t.after(2 * MINUTE)).nodes.w1).toMatchObject(
      saying("Failed", "JobFailed", "exit code 3", "disk full", "stays cordoned"),
    );
  });
});
