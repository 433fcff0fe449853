import { beforeEach, describe, expect, it } from "vitest";
import { OLD_VERSION } from "../../support/kube/kubelet.ts";
import { aJob, DONE, IMAGE, NAMESPACE, NEW_VERSION, STALE } from "./fixture.ts";

export function jobsContract() {
  describe("a Job", () => {
    beforeEach(({ makeRoomForJobs }) => makeRoomForJobs());

    it("runs one pod on its cordoned node, upgrades it and succeeds", async ({
      world,
      start,
      untilJobs,
      jobs,
      node,
      patchNode,
    }) => {
      await patchNode({ unschedulable: true });
      const release = world.scriptJobs({ kind: "hold" });
      const job = await start();
      const running = await untilJobs({ pods: [{ phase: "Running" }] });
      expect(running).toEqual({
        jobs: [{ ...job, deleting: false, hasTtl: false, failedPods: 0 }],
        pods: [
          {
            namespace: NAMESPACE,
            name: expect.stringContaining(job.name),
            uid: expect.any(String),
            job: job.name,
            createdAt: expect.closeTo(world.now(), -6),
            phase: "Running",
            started: true,
          },
        ],
      });
      expect(await jobs("w2")).toEqual({ jobs: [], pods: [] });

      release();
      await untilJobs({
        jobs: [{ failedPods: 0, verdict: { succeeded: true } }],
        pods: [{ uid: running.pods[0].uid, phase: "Succeeded", started: true, exitCode: 0 }],
      });
      await world.until(async () => expect(await node()).toMatchObject({ kubeletVersion: NEW_VERSION, ready: true }));
      expect(await node("w2")).toMatchObject({ kubeletVersion: OLD_VERSION });
    });

    it("leaves the node's version alone in another step", async ({ start, untilJobs, node }) => {
      await start(aJob({ step: "prepare" }));
      await untilJobs({ jobs: [{ verdict: { succeeded: true } }] });
      expect(await node()).toMatchObject({ kubeletVersion: OLD_VERSION });
    });

    it("is found for a node whose name is too long for a label", async ({ world, start, jobs }) => {
      const [one, other] = ["a", "b"].map((end) => `${"x".repeat(51)}.${"y".repeat(40)}.${end}`);
      await world.addNodes({ name: one }, { name: other });
      const job = await start(aJob({ node: one }));
      await world.until(async () => expect(await jobs(one)).toMatchObject({ jobs: [job], pods: [{ started: true }] }));
      expect(await jobs(other)).toEqual({ jobs: [], pods: [] });
    });

    it("is stale when created twice", async ({ act, jobs }) => {
      const create = { kind: "createJob", job: aJob() };
      expect([await act(create), await act(create)]).toEqual([DONE, STALE]);
      expect((await jobs()).jobs).toHaveLength(1);
    });

    it("succeeds through its next pod after one has failed", async ({ world, start, untilJobs }) => {
      world.scriptJobs({ kind: "fail", times: 1 });
      await start(aJob({ backoffLimit: 1 }));
      const { pods } = await untilJobs({ jobs: [{ failedPods: 1, verdict: { succeeded: true } }] });
      expect(pods.toSorted((a, b) => a.createdAt - b.createdAt)).toMatchObject([
        { phase: "Failed", started: true, exitCode: 1 },
        { phase: "Succeeded", started: true, exitCode: 0 },
      ]);
    });

    it("fails after one pod more than its backoffLimit", async ({ world, start, untilJobs, node, read }) => {
      world.scriptJobs({ kind: "fail" });
      const { namespace, uid } = await start(aJob({ backoffLimit: 1 }));
      await untilJobs({
        jobs: [{ failedPods: 2, verdict: { succeeded: false, reason: "BackoffLimitExceeded" } }],
        pods: [{ phase: "Failed" }, { phase: "Failed" }],
      });
      expect(await node()).toMatchObject({ kubeletVersion: OLD_VERSION });
      await world.until(async () =>
        expect(await read({ kind: "warning", namespace, uid })).toMatchObject({ reason: "BackoffLimitExceeded" }),
      );
    });

    it("counts a pod that somebody deletes as failed", async ({ world, start, untilJobs, must }) => {
      world.scriptJobs({ kind: "hold" });
      await start();
      const [{ namespace, name, uid }] = (await untilJobs({ pods: [{ phase: "Running" }] })).pods;
      await must({ kind: "removePod", namespace, name, uid, evict: false });
      await untilJobs({
        jobs: [{ failedPods: 1, verdict: { succeeded: false, reason: "BackoffLimitExceeded" } }],
        pods: [],
      });
    });

    for (const kind of ["hold", "imagePull"]) {
      it(`fails at its deadline, and loses its pod (${kind})`, async ({ world, start, untilJobs }) => {
        world.scriptJobs({ kind });
        await start(aJob({ backoffLimit: 4, activeDeadlineSeconds: 2 }));
        await untilJobs({ jobs: [{ verdict: { succeeded: false, reason: "DeadlineExceeded" } }], pods: [] });
      });
    }

    it("waits for an image, naming it, and goes on once it is there", async ({ world, start, untilJobs }) => {
      const release = world.scriptJobs({ kind: "imagePull" });
      await start();
      const waiting = { reason: "ImagePullBackOff", message: expect.stringContaining(IMAGE) };
      const stuck = await untilJobs({ pods: [{ phase: "Pending", started: false, waiting }] });
      expect(stuck.jobs[0].verdict).toBeUndefined();

      release();
      const { pods } = await untilJobs({
        jobs: [{ failedPods: 0, verdict: { succeeded: true } }],
        pods: [{ phase: "Succeeded" }],
      });
      expect(pods[0].uid).toBe(stuck.pods[0].uid);
      expect(pods[0].waiting).toBeUndefined();
    });

    it("has a pod that the scheduler turns down when the node is gone", async ({ world, start, untilJobs }) => {
      await world.removeNode("w1");
      await start();
      await untilJobs({ pods: [{ phase: "Pending", started: false, waiting: { reason: "Unschedulable" } }] });
    });

    it("is deleted with its pods, but only under its own UID", async ({ world, start, untilJobs, act }) => {
      world.scriptJobs({ kind: "hold" });
      const job = await start();
      await untilJobs({ pods: [{ phase: "Running" }] });
      expect(await act({ kind: "deleteJob", ...job, uid: "a-namesake" })).toEqual(STALE);
      expect(await act({ kind: "deleteJob", ...job })).toEqual(DONE);
      await untilJobs({ jobs: [], pods: [] });
      expect(await act({ kind: "deleteJob", ...job })).toEqual(STALE);
    });

    it("is collected after its TTL, which runs only from its end", async ({ world, start, untilJobs, act }) => {
      const release = world.scriptJobs({ kind: "hold" });
      const job = await start();
      const expire = { kind: "expireJob", ...job, ttlSeconds: 0 };
      expect(await act({ ...expire, uid: "a-namesake" })).toEqual(STALE);
      await untilJobs({ jobs: [{ hasTtl: false }] });
      expect(await act(expire)).toEqual(DONE);
      await untilJobs({ jobs: [{ hasTtl: true }], pods: [{ phase: "Running" }] });

      release();
      await untilJobs({ jobs: [], pods: [] });
      expect(await act(expire)).toEqual(STALE);
    });

    it("shows a failed pod's last lines, with Secrets blanked", async ({ world, start, untilJobs, read }) => {
      await world.addSecret(NAMESPACE, "registry", { password: btoa("open-sesame") });
      const noise = Array.from({ length: 200 }, (_, line) => `line ${line}`);
      world.scriptJobs({ kind: "fail", logs: [...noise, "logging in with open-sesame", "disk full"] });
      await start();
      const [pod] = (await untilJobs({ pods: [{ phase: "Failed" }] })).pods;

      const lines = await read({ kind: "logs", namespace: NAMESPACE, pod: pod.name, mask: ["registry", "absent"] });
      expect(lines.slice(-3)).toEqual(["line 199", "logging in with ***", "disk full"]);
      expect(lines).not.toContain("line 0");
      expect(await read({ kind: "logs", namespace: NAMESPACE, pod: "absent", mask: [] })).toEqual([]);
    });
  });
}
