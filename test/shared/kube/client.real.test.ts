import { expect, it, vi } from "vitest";
import { eventually, pathOf, useSharedControlPlane } from "../../support/fixtures.ts";
import { clientFor, errorFrom, manualClock, NEVER, READ, WRITE } from "./stub-server.ts";

const cluster = await useSharedControlPlane();
const W1 = { kind: "node", name: "w1" };

it("a client certificate logs in, and a 403 names the missing permission", async () => {
  await cluster.kubelet.addNodes("w1");
  const { credential } = await cluster.addUser("reader", [{ apiGroups: [""], resources: ["nodes"], verbs: ["get"] }]);
  const client = clientFor(credential);
  await eventually(async () => expect(await client.read(W1)).toMatchObject({ ready: true }));
  expect(await errorFrom(client.read({ kind: "clusterLease" }))).toMatchObject({
    reason: "Forbidden",
    message: expect.stringContaining("Grant the permission to get leases.coordination.k8s.io."),
  });

  client.watch(() => {});
  expect(await client.read(W1)).toMatchObject({ name: "w1" });
});

it("impersonation gives up the token's own rights", async () => {
  const client = clientFor({ ...cluster.credential, impersonate: { user: "nobody", groups: ["a", "b"] } });
  expect((await errorFrom(client.read(W1))).message).toContain('User "nobody" cannot get');
});

it("an expired client certificate is Unauthorized", async () => {
  const { cert, key } = cluster.authority.client({ notAfter: new Date(Date.now() - 60_000) });
  const client = clientFor({ ...cluster.credential, token: undefined, clientCertificate: cert, clientKey: key });
  expect(await errorFrom(client.read(W1))).toMatchObject({ reason: "Unauthorized" });
});

it("a refused token is Unauthorized for every request, though the server closes the connection on them", async () => {
  const client = clientFor({ ...cluster.credential, token: "revoked" });
  client.watch(() => {});
  const reasons = new Set();
  for (const together of [1, 2, 12, 1, 30]) {
    const calls = Array.from({ length: together }, (_, n) =>
      n % 3 === 1 ? client.act(WRITE, NEVER) : client.read(READ),
    );
    for (const error of await Promise.all(calls.map(errorFrom))) reasons.add(error.reason);
  }
  expect([...reasons]).toEqual(["Unauthorized"]);
});

it("a watch shows an outage, and afterwards what changed during it", async () => {
  await cluster.kubelet.addNodes("w1");
  const client = clientFor(cluster.credential);
  const onChange = vi.fn();
  client.watch(onChange);
  await client.read(W1);

  cluster.gate.close();
  await eventually(async () => expect(await errorFrom(client.read(W1))).toMatchObject({ reason: "Unreachable" }));
  expect(onChange).toHaveBeenCalled();
  await cluster.api.patch(pathOf("nodes", { name: "w1" }), { spec: { unschedulable: true } });
  onChange.mockClear();
  cluster.gate.open();
  await eventually(() => expect(onChange).toHaveBeenCalled());
  expect(await client.read(W1)).toMatchObject({ unschedulable: true, cordonedByOther: true });
});

it("a Lease that somebody has deleted is not renewed into being", async () => {
  const client = clientFor(cluster.credential);
  const put = { kind: "putLease", holder: "me", transitions: 0, durationSeconds: 60 };
  expect(await client.act(put, NEVER)).toEqual({ result: "done" });
  const { resourceVersion } = await client.read({ kind: "clusterLease" });
  await cluster.api.delete(pathOf("leases", { namespace: "kube-system", name: "fleetroll" }));
  expect(await client.act({ ...put, resourceVersion }, NEVER)).toEqual({ result: "stale" });
});

it("a short watch proves a large cache current, with no new list", async () => {
  await cluster.kubelet.addNodes(...Array.from({ length: 21 }, (_, index) => `w${index}`));
  const clock = manualClock(Date.now());
  const client = clientFor(cluster.credential, { clock });
  client.watch(() => {});
  await client.read(W1);

  await eventually(async () => {
    cluster.audit.mark();
    clock.time += 60_000;
    expect(await client.read({ kind: "nodes", which: "all" })).toHaveLength(21);
    const own = cluster.audit
      .requests()
      .filter(({ user, resource }) => resource === "nodes" && !user.startsWith("system:"));
    expect([...new Set(own.map(({ verb }) => verb))]).toEqual(["watch"]);
  });
});
