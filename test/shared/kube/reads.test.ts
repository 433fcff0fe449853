import { describe, expect, it } from "vitest";
import { errorFrom, failure, list, manualClock, NEVER, ok, owned, startStub } from "./stub-server.ts";

describe("the cluster's Lease", () => {
  const headers = { date: "Wed, 01 Jan 2025 12:00:20 GMT" };
  const spec = { holderIdentity: "x", leaseDurationSeconds: 60, renewTime: "2025-01-01T12:00:00.000000Z" };
  const answer = () => ({ ...ok({ ...owned("fleetroll", 1), spec }), headers });

  it("runs out by the server's clock", async () => {
    const client = (await startStub(answer)).client({}, { clock: manualClock() });
    const { remainingMs } = await client.read({ kind: "clusterLease" });
    expect(remainingMs).toBeLessThanOrEqual(40_000);
    expect(remainingMs).toBeGreaterThan(0);
  });

  it.each([0, Date.parse("2040-01-01")])("is renewed in the server's time when the local one is %d", async (time) => {
    const stub = await startStub(answer);
    const client = stub.client({}, { clock: manualClock(time) });
    await client.act({ kind: "putLease", holder: "x", transitions: 0, durationSeconds: 60 }, NEVER);
    expect(JSON.parse(stub.calls.at(-1).body).spec.renewTime).toMatch(/^2025-01-01T12:00:\d\d\.\d{6}Z$/);
  });
});

describe("a Job's pod", () => {
  const lost = { terminated: { reason: "ContainerStatusUnknown", exitCode: 137 } };
  const sidecar = { name: "mesh", state: { running: {} } };
  it.each([
    ["waits for its image beside a sidecar", { state: { waiting: { reason: "ErrImagePull" } } }, [false, undefined]],
    ["was deleted before it ran", { state: lost }, [false, undefined]],
    ["was lost in a reboot", { state: lost, lastState: lost }, [true, 137]],
    ["has failed", { state: { terminated: { exitCode: 2 } } }, [true, 2]],
  ])("that %s shows whether it started", async (_, container, expected) => {
    const pod = owned("p", 1, { status: { containerStatuses: [sidecar, { name: "upgrade", ...container }] } });
    const stub = await startStub(({ path }) => list(path.endsWith("pods") ? [pod] : []));
    const { pods } = await stub.client().read({ kind: "jobs", node: "w1" });
    expect([pods[0].started, pods[0].exitCode]).toEqual(expected);
  });
});

it("a pod's restart is dated by whichever time its status has", async () => {
  const [ready, finished] = ["2025-01-01T11:00:00Z", "2025-01-01T10:00:00Z"];
  const conditions = [{ type: "Ready", status: "True", lastTransitionTime: ready }];
  const containers = [{}, { restartCount: 2 }, { lastState: { terminated: { exitCode: 1, finishedAt: finished } } }];
  const items = containers.map((each, index) =>
    owned(`p${index}`, 1, { status: { conditions, containerStatuses: [each] } }),
  );
  const pods = await (await startStub(() => list(items))).client().read({ kind: "pods", node: "w1" });
  expect(pods.map(({ restartedAt, crashedRunAt }) => [restartedAt, crashedRunAt])).toEqual([
    [undefined, undefined],
    [Date.parse(ready), undefined],
    [Date.parse(finished), Date.parse(finished)],
  ]);
});

describe("logs", () => {
  const data = { a: btoa("abcdef\n"), b: btoa("defghi"), c: btoa("first line\nsecond line") };
  const status = { containerStatuses: [{ name: "upgrade", state: { terminated: { message: "died of abcdef" } } }] };
  async function logsWith(log, secret = ok({ metadata: { name: "s" }, data }), options = {}) {
    const stub = await startStub(({ path }) => {
      if (path.endsWith("/log")) return log;
      return path.includes("secrets") ? secret : ok(owned("p", 1, { status }));
    });
    return stub.client({}, options).read({ kind: "logs", namespace: "ns", pod: "p", mask: ["s"] });
  }

  it("hide a Secret's values: overlapping, line by line, and in base64", async () => {
    expect(await logsWith(ok(`x abcdefghi y\r\n> second line\n${data.b}\n`))).toEqual(["x *** y", "> ***", "***"]);
  });

  it("fall back on the termination message when the kubelet fails or hangs", async () => {
    expect(await logsWith(failure(500))).toEqual(["died of ***"]);
    expect(await logsWith(undefined, undefined, { callDeadlineMs: 3000 })).toEqual(["died of ***"]);
  });

  it("leave out the first line of a termination message that the kubelet has cut", async () => {
    const message = `cdef was the value\n${"filler ".repeat(300)}`.slice(0, 2048);
    const cut = { containerStatuses: [{ name: "upgrade", state: { terminated: { message } } }] };
    const stub = await startStub(({ path }) =>
      path.endsWith("/log") ? failure(500) : ok(owned("p", 1, { status: cut })),
    );
    const lines = await stub.client().read({ kind: "logs", namespace: "ns", pod: "p", mask: [] });
    expect(lines).toEqual([expect.stringMatching(/^filler/)]);
  });

  it("are withheld when a Secret may not be read", async () => {
    expect(await logsWith(ok("abcdef"), failure(403))).toEqual([]);
  });
});

describe("rival Plans", () => {
  const read = { kind: "rivalPlans", names: ["server"] };
  const later = { headers: { "retry-after": "60" } };

  it("are none where their CRD is broken, but unknown where the server is", async () => {
    const broken = await startStub(() => failure(500, "conversion webhook for Plan failed", later));
    expect(await broken.client().read(read)).toEqual([]);
    const down = await startStub(() => failure(500, "etcd is down", later));
    expect(await errorFrom(down.client().read(read))).toMatchObject({ reason: "Unreachable" });
  });
});
