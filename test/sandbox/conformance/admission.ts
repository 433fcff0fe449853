import { describe, expect, it } from "vitest";
import { ACCOUNT, aJob, DONE, NAMESPACE, STALE } from "./fixture.ts";

export function admissionContract() {
  describe("a namespace and a service account", () => {
    it("exist once created, and are stale when created again", async ({ read, act }) => {
      const steps = [
        ["namespace", { kind: "createNamespace", name: NAMESPACE }],
        ["serviceAccount", { kind: "createServiceAccount", namespace: NAMESPACE, name: ACCOUNT }],
      ];
      for (const [resource, create] of steps) {
        const exists = () => read({ kind: "exists", resource, namespace: NAMESPACE, name: create.name });
        expect([await exists(), await act(create), await exists(), await act(create)]).toEqual([
          false,
          DONE,
          true,
          STALE,
        ]);
      }
    });

    it("come together, for the account `default`", async ({ world, read, must }) => {
      await must({ kind: "createNamespace", name: NAMESPACE });
      await world.until(() =>
        read({ kind: "exists", resource: "serviceAccount", namespace: NAMESPACE, name: "default" }),
      );
    });

    it("are needed first: what is created in a missing namespace is stale", async ({ act }) => {
      const place = { namespace: "absent", name: "thing" };
      expect(await act({ kind: "createServiceAccount", ...place })).toEqual(STALE);
      expect(await act({ kind: "putSecret", ...place, content: { type: "Opaque", data: {} } })).toEqual(STALE);
      expect(await act({ kind: "createJob", job: aJob({ namespace: "absent" }) })).toEqual(STALE);
    });
  });

  describe("a dry run", () => {
    const dryRun = (read, job = aJob()) => read({ kind: "dryRun", job });
    const refusal = (status, words) => ({ status, message: expect.stringMatching(words) });

    it("admits a privileged Job in fleetroll's namespace, and creates nothing", async ({
      makeRoomForJobs,
      read,
      jobs,
    }) => {
      await makeRoomForJobs();
      expect(await dryRun(read)).toBeNull();
      expect(await jobs()).toEqual({ jobs: [], pods: [] });
    });

    it("admits a Job that is already there", async ({ makeRoomForJobs, read, start }) => {
      await makeRoomForJobs();
      const job = aJob();
      await start(job);
      expect(await dryRun(read, job)).toBeNull();
    });

    it("names a missing namespace", async ({ read }) => {
      expect(await dryRun(read, aJob({ namespace: "absent" }))).toEqual(refusal(404, /namespaces "absent" not found/));
    });

    it("names a missing service account", async ({ makeRoomForJobs, read }) => {
      await makeRoomForJobs();
      expect(await dryRun(read, aJob({ account: "absent" }))).toEqual(
        refusal(403, /serviceaccount "absent" not found/),
      );
    });

    it("names Pod Security", async ({ world, makeRoomForJobs, read }) => {
      await makeRoomForJobs();
      await world.enforceBaseline(NAMESPACE);
      await world.until(async () => expect(await dryRun(read)).toEqual(refusal(403, /violates PodSecurity "baseline/)));
    });

    it("names a full quota, until there is room", async ({ world, makeRoomForJobs, read }) => {
      await makeRoomForJobs();
      const makeRoom = await world.fillQuota(NAMESPACE);
      await world.until(async () => expect(await dryRun(read)).toEqual(refusal(403, /exceeded quota/)));
      await makeRoom();
      await world.until(async () => expect(await dryRun(read)).toBeNull());
    });

    it("refuses an invalid Job, as creating it does", async ({ makeRoomForJobs, read, act }) => {
      await makeRoomForJobs();
      const job = aJob();
      job.metadata.labels.version = "v1.34.1+k3s1";
      expect(await dryRun(read, job)).toEqual(refusal(422, /v1\.34\.1\+k3s1/));
      expect(await act({ kind: "createJob", job })).toEqual({ result: "refused", ...refusal(422, /v1\.34\.1\+k3s1/) });
    });
  });

  describe("a Job whose pod is refused", () => {
    it("neither runs nor fails, says why in a warning, and goes on once it may", async ({
      world,
      makeRoomForJobs,
      start,
      read,
      jobs,
      must,
      untilJobs,
    }) => {
      await makeRoomForJobs();
      const { namespace, uid } = await start(aJob({ account: "late" }));
      await world.until(async () =>
        expect(await read({ kind: "warning", namespace, uid })).toEqual({
          reason: "FailedCreate",
          message: expect.stringContaining('serviceaccount "late" not found'),
        }),
      );
      const stuck = await jobs();
      expect([stuck.pods, stuck.jobs[0].verdict, stuck.jobs[0].failedPods]).toEqual([[], undefined, 0]);
      expect(await read({ kind: "warning", namespace, uid: "another" })).toBeNull();

      await must({ kind: "createServiceAccount", namespace, name: "late" });
      await untilJobs({ jobs: [{ verdict: { succeeded: true } }] });
    });
  });
}
