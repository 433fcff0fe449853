import { fileURLToPath } from "node:url";
import { describe, expect, it } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import { SandboxCluster } from "../../../sandbox/cluster.ts";
import { virtualTimeline } from "../../../sandbox/timeline.ts";
import { evaluateCheck } from "../../../shared/checks/checks.ts";

const VOLUME = { apiVersion: "longhorn.io/v1beta2", kind: "Volume" };
const said = (result, words) => ({ result, message: expect.stringContaining(words) });

function clusterWith(statuses, { apiVersion, kind } = VOLUME) {
  const cluster = new SandboxCluster({ name: "edge-1", timeline: virtualTimeline(0), nodes: [] });
  const holds = statuses.map((status, index) =>
    cluster.putObject({ apiVersion, kind, metadata: { namespace: "ns", name: `v${index}` }, status }),
  );
  const ask = (expression) =>
    evaluateCheck({}, { name: "check", resource: { apiVersion, kind, expression } }, cluster, cluster.client());
  return { cluster, holds, ask };
}

describe("a resource check", () => {
  it.each([
    "object.status.ready == 3 && object.status.ready != 2 && object.status.ready >= 3",
    "object.status.ready == 3.0 && object.status.ready > 2.5 && object.status.ready in [1, 3]",
    "object.status.ready + 1 == 4 && object.status.ready % 2 == 1 && object.status.ready / 2 == 1",
    "object.status.ready == size(object.status.ports) && 80 in object.status.ports",
    "object.status.load < 1 && object.status.load > 0.25 && object.status.load != 0",
    "object.status.bytes > 1099511627776 && object.status.ports[0] == 80",
    'object.status.conditions.exists(c, c.type == "Ready" && c.status == "True")',
    '!has(object.status.absent) && object.status.?absent.orValue("x") == "x" && object.status.nothing == null',
    '!has(object.metadata.constructor) && object.status.constructor == "text" && "ready" in object.status',
    'timestamp(object.status.at) < timestamp("2030-01-01T00:00:00Z") && object.metadata.name.matches("^v[0-9]$")',
  ])("understands %s", async (expression) => {
    const conditions = [{ type: "Ready", status: "True" }];
    const numbers = { ready: 3, load: 0.5, bytes: 2 ** 41, ports: [80, 443, 8080] };
    const { ask } = clusterWith([
      { ...numbers, conditions, nothing: null, constructor: "text", at: "2027-01-09T02:00:00Z" },
    ]);
    expect(await ask(expression)).toEqual({ result: "pass" });
    expect((await ask(`!(${expression})`)).result).toBe("fail");
  });

  it("names the objects for which it is false, even if another gives no answer", async () => {
    const { ask } = clusterWith([{}, { ok: true }, ...Array(5).fill({ ok: false })]);
    expect(await ask("object.status.ok")).toEqual(said("fail", "false for Volume ns/v2, ns/v3, ns/v4 and 2 more"));
  });

  it("fails with no object, and cannot be evaluated with no such kind", async () => {
    const { holds, ask } = clusterWith([{}]);
    holds[0].release();
    expect(await ask("true")).toEqual(said("fail", "there must be one"));
    expect(await clusterWith([]).ask("true")).toEqual(said("unknown", "install its CRD"));
  });

  it("cannot be evaluated where a field is absent, or the result is no boolean", async () => {
    const { ask } = clusterWith([{ ok: true, state: "up" }, { state: "up" }]);
    expect((await ask("object.status.ok")).message).toMatch(/no answer for Volume ns\/v1 \(.*ok\); .*has\(\)/);
    expect(await ask("object.status.state")).toEqual(said("unknown", "true or false"));
    expect(await ask("object.")).toEqual(said("unknown", "not valid CEL"));
  });

  it("names the permission that it lacks, and leaves an outage to its caller", async () => {
    const { cluster, ask } = clusterWith([{}]);
    cluster.forbid("objects");
    expect(await ask("true")).toEqual(said("unknown", "list every Volume of longhorn.io/v1beta2"));
    cluster.setAccess("unreachable");
    await expect(ask("true")).rejects.toMatchObject({ reason: "Unreachable" });
  });
});

const ready = (status) => ({
  conditions: [
    { type: "Schedulable", status: "True" },
    { type: "Ready", status },
  ],
});
const warning = (...codes) => ({
  ceph: {
    health: "HEALTH_WARN",
    details: Object.fromEntries(codes.map((code) => [code, { severity: "HEALTH_WARN" }])),
  },
});

it.each([
  ["longhorn", "volumes", { state: "attached", robustness: "healthy" }, "pass"],
  ["longhorn", "volumes", { state: "detached", robustness: "unknown" }, "pass"],
  ["longhorn", "volumes", { state: "attached", robustness: "degraded" }, "fail"],
  ["longhorn", "volumes", { state: "detached", robustness: "faulted" }, "fail"],
  ["longhorn", "storage-nodes", ready("True"), "pass"],
  ["longhorn", "storage-nodes", ready("False"), "fail"],
  ["rook-ceph", "ceph", { ceph: { health: "HEALTH_OK" } }, "pass"],
  ["rook-ceph", "ceph", warning("OSD_FLAGS"), "pass"],
  ["rook-ceph", "ceph", warning("OSD_FLAGS", "PG_DEGRADED"), "fail"],
  ["rook-ceph", "ceph", { ceph: { health: "HEALTH_ERR" } }, "fail"],
])("examples/%s.yaml: %s on %j is a %s", async (example, name, status, expected) => {
  const file = fileURLToPath(new URL(`../../../examples/${example}.yaml`, import.meta.url));
  const { resources } = await readResources({ file: [file], set: [] });
  const { resource } = resources.flatMap(({ spec }) => spec.checks ?? []).find((check) => check.name === name);
  expect((await clusterWith([status], resource).ask(resource.expression)).result).toBe(expected);
});
