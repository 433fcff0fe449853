import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { isShortName } from "../../../shared/model/names.ts";
import { parseDuration } from "../../../shared/time/duration.ts";
import { filesIn, PAGES, read } from "../../docs/pages.ts";
import {
  anUpgrade,
  aPlan,
  aSecret,
  complaintsAbout,
  fullCluster,
  fullPlan,
  fullUpgrade,
} from "../../shared/model/samples.ts";

// Strict, so that a keyword which JSON Schema lacks is an error.
const ajv = new Ajv({ strictTypes: false, keywords: ["doNotSuggest"] });
const built = (name) =>
  JSON.parse(readFileSync(new URL(`../../../dist/schemas/${name}.json`, import.meta.url), "utf8"));
const validators = Object.fromEntries(
  ["resource", "plan", "secret", "cluster", "upgrade"].map((name) => [name, ajv.compile(built(name))]),
);

/** By the schema of any resource, which that of its kind must agree with. */
function faultsIn(resource): string[] {
  const valid = validators.resource(resource);
  expect(validators[resource.kind.toLowerCase()]?.(resource) ?? valid).toBe(valid);
  return (validators.resource.errors ?? []).map(({ instancePath }) => instancePath);
}

const documentsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());

test.each(filesIn("examples", ".yaml"))("%s is accepted", (file) => {
  expect(documentsIn(read(file))).not.toEqual([]);
  expect(documentsIn(read(file)).flatMap(faultsIn)).toEqual([]);
});

test("so is every whole resource in the manual", () => {
  const blocks = PAGES.flatMap((page) => read(page).match(/(?<=^```yaml\n)apiVersion:[^`]*/gm) ?? []);
  expect(blocks.length).toBeGreaterThan(5);
  expect(blocks.flatMap(documentsIn).flatMap(faultsIn)).toEqual([]);
});

test.each([
  ["a Plan with every field", fullPlan],
  ["an Upgrade with every field", fullUpgrade],
  ["a Cluster", fullCluster],
  ["a Secret", aSecret({ type: "Opaque", data: { a: "YQ==" }, stringData: { b: "b" } })],
  ["what kubectl get adds", { ...aPlan({}, { uid: "1", generation: 2 }), status: { latestHash: "x" } }],
  ["a placeholder for any scalar", aPlan({ concurrency: "${N:=1}", cordon: "${CORDON}" }, { name: "${NAME}" })],
  ["a kind that fleetroll skips", { apiVersion: "v1", kind: "Namespace", metadata: { name: "ops" } }],
])("%s is accepted", (_, resource) => {
  expect(faultsIn(resource)).toEqual([]);
});

test.each([
  ["/spec", anUpgrade({ stage: [] })],
  ["/spec", anUpgrade({ clusters: undefined })],
  ["/spec/clusters", anUpgrade({ clusters: { matchLabel: {} } })],
  ["/spec/plans", anUpgrade({ plans: [] })],
  ["/spec/poll", anUpgrade({ poll: "15 minutes" })],
  ["/spec/stages/0/approval", anUpgrade({ stages: [{ name: "a", approval: "later" }] })],
  ["/spec/notify/0/events/0", anUpgrade({ notify: [{ webhook: "https://example.com", events: ["Failure"] }] })],
  ["/spec/kubernetes/channel", anUpgrade({ plans: undefined, kubernetes: { channel: { k8s: "stable" } } })],
  ["/metadata/name", anUpgrade({}, { name: "Nightly" })],
  ["/kind", { ...anUpgrade(), kind: "Rollout" }],
  ["/spec", aPlan({ nodeSelector: undefined })],
  ["/spec/concurrency", aPlan({ concurrency: -1 })],
  [
    "/spec/nodeSelector/matchExpressions/0/operator",
    aPlan({ nodeSelector: { matchExpressions: [{ key: "a", operator: "Is" }] } }),
  ],
  ["/spec/upgrade", aPlan({ upgrade: {} })],
  ["/spec/windows/0", { ...fullCluster, spec: { windows: [{ start: "1am" }] } }],
  ["/stringData", aSecret({ stringData: ["a"] })],
])("a fault at %s is refused there, as fleetroll refuses it", (place, resource) => {
  expect(complaintsAbout(resource)).not.toBe("");
  expect(faultsIn(resource)).toContain(place);
});

test("an unknown field of a Plan, of which fleetroll only warns, is marked", () => {
  expect(faultsIn(aPlan({ cordn: true }))).toContain("/spec");
});

test("the patterns of names and durations agree with fleetroll's own rules", () => {
  const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 5 });
  const agree = (texts, accepts, resourceWith) =>
    fc.assert(
      fc.property(texts, (text) => validators.upgrade(resourceWith(text)) === accepts(text)),
      { seed: 1, numRuns: 3000 },
    );
  agree(textOf(..."a1-._A", "x".repeat(31)), isShortName, (name) => anUpgrade({}, { name }));
  agree(
    textOf(..."01.+-smhd ", "ms", "\u00b5s"),
    (text) => parseDuration(text) !== undefined,
    (minReleaseAge) => anUpgrade({ minReleaseAge }),
  );
});
