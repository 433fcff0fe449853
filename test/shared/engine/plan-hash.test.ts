import { createHash } from "node:crypto";
import { describe, expect, it } from "vitest";
import { digestText, planHash, secretHash } from "../../../shared/engine/plan-hash.ts";
import { aPlan } from "../../support/engine.ts";

const patch = { type: "Opaque", data: { "run.sh": "dHJ1ZQo=" } };

describe("secretHash", () => {
  it.each([
    ["patch", patch, "h2dhcfg4fc"],
    ["patch", { type: "", data: { "run.sh": "dHJ1\nZQo=" } }, "h2dhcfg4fc"],
    // From `kubectl create secret generic --append-hash`.
    ["keys", { type: "Opaque", data: { b: "eA==", 9: "eA==", 10: "", A: "eA==" } }, "57tcb4gcmd"],
    ["typed", { type: "a<b>&c", data: { k: "eA==" } }, "5m592ghd9h"],
  ])("hashes Secret %s as kubectl does", (name, content, hash) => {
    expect(secretHash(name, content)).toBe(hash);
  });

  it("takes empty data as null, which is how it comes back from the API server", () => {
    expect(secretHash("empty", { type: "Opaque", data: {} })).toBe("d4htm5cbfk");
  });

  it("tells an absent `immutable` from false and true", () => {
    const hashes = [undefined, false, true].map((immutable) => secretHash("patch", { ...patch, immutable }));
    expect(new Set(hashes).size).toBe(3);
  });
});

describe("planHash", () => {
  it.each([
    ["v1.20.5-rke2r1", "system-upgrade", "8328420e692ecd89c06ecce046b0f6c089a2f7b6331567e81bfb6f37"],
    ["v1.23.6+rke2r1", "system-upgrade", "d5c507264ef83171925233cdeebe1f8a21614263918690682ef945fe"],
    ["v1.34.1+k3s1", undefined, "a8361210d7c4322b3d132a903c10fe1790ca6b04d748ffea5069f267"],
  ])("gives system-upgrade-controller's hash for %s", (version, serviceAccountName, hash) => {
    expect(planHash(aPlan({ serviceAccountName }), version, {})).toBe(hash);
  });

  it("includes Secrets, except those with ignoreUpdates", () => {
    const secrets = [{ name: "token", ignoreUpdates: true }, { name: "patch" }];
    const plan = aPlan({ serviceAccountName: "system-upgrade", secrets });
    expect(planHash(plan, "noble", { patch: "h2dhcfg4fc", token: "x" })).toBe(
      "7ef5a06845696a75cccb34465777599db272e5725ed147a601c6746b",
    );
  });

  it.each(["patch", "constructor"])("refuses to go on without the hash of Secret %s", (name) => {
    expect(() => planHash(aPlan({ secrets: [{ name }] }), "v1", {})).toThrow(`Secret ${name}`);
  });

  it("includes the first item of a list that the digest annotation names", () => {
    const envs = [{ name: "CATTLE_ROLE_WORKER", value: "true" }, { name: "OTHER" }];
    const plan = aPlan(
      { serviceAccountName: "system-agent-upgrader", upgrade: { image: "agent", envs } },
      { annotations: { "upgrade.cattle.io/digest": "spec.upgrade.envs" } },
    );
    expect(planHash(plan, "v0.1.1-suc", {})).toBe("79508c71b312ccd2bf49c5c23afe023d15e59287dede6d6bc75a967b");
  });

  it("does not trim the paths of the digest annotation", () => {
    const annotations = { "upgrade.cattle.io/digest": "spec.concurrency, spec.version,metadata.name" };
    expect(planHash(aPlan({}, { annotations }), "v1", {})).toBe(
      createHash("sha224").update("v11agent-plan").digest("hex"),
    );
  });
});

it.each([
  ["spec.upgrade", { upgrade: { image: "x", args: ["a", "b"], command: [] } }, "map[args:[a b] image:x]"],
  ["spec.upgrade.args", { upgrade: { image: "x", args: [" a\n", "b"] } }, "a"],
  ["spec.upgrade.envs", { upgrade: { image: "x", envs: [{ name: "A", value: "" }] } }, "map[name:A]"],
  ["spec.drain", { drain: { force: false, ignoreDaemonSets: false } }, "map[ignoreDaemonSets:false]"],
  ["spec.drain", { drain: {} }, "map[]"],
  ["spec.cordon", { cordon: false }, ""],
  ["spec.nodeSelector", { nodeSelector: { matchLabels: { role: "" } } }, "map[matchLabels:map[role:]]"],
  ["spec.postCompleteDelay", { postCompleteDelay: "90m" }, "1h30m0s"],
  ["spec.missing.deeper", {}, ""],
  ["spec.constructor", {}, ""],
])("prints %s of %j as Go does", (path, spec, text) => {
  expect(digestText(aPlan(spec), path)).toBe(text);
});
