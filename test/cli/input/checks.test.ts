import { expect, test, vi } from "vitest";
import { read, refusal, UPGRADE } from "./files.ts";

const library = vi.hoisted(() => ({ loaded: false }));
vi.mock("@marcbachmann/cel-js", (original) => {
  library.loaded = true;
  return original();
});

const withCheck = (check) =>
  `${UPGRADE}  checks:\n    - {name: a, http: {url: "https://a.example"}}\n    - name: b\n      ${check}\n`;
const resource = (expression, apiVersion = "v1", kind = "Node") =>
  withCheck(`resource:\n        apiVersion: ${apiVersion}\n        kind: ${kind}\n        expression: '${expression}'`);

test("the CEL library is loaded only for a resource check", async () => {
  await import("../../../shared/checks/checks.ts");
  await read(withCheck('http: {url: "https://$(CLUSTER).example"}'));
  expect(library.loaded).toBe(false);
  await read(resource("has(object.spec)"));
  expect(library.loaded).toBe(true);
});

test.each([
  [
    resource('object.status.phase = "Ready"'),
    ":13: Upgrade nightly: spec.checks[1].resource.expression: is not valid CEL",
  ],
  [resource('self.status.phase == "Ready"'), "Unknown variable: self"],
  [
    resource("size(object.spec) + 1"),
    ":13: Upgrade nightly: spec.checks[1].resource.expression: must give true or false",
  ],
  [resource(`${"(".repeat(5000)}true${")".repeat(5000)}`), "is not valid CEL"],
  [resource('object.metadata.name != "$(CLUSTER)"'), "which is not filled here"],
  [
    resource("true", "v1", "Secret"),
    ":12: Upgrade nightly: spec.checks[1].resource.kind: a check may not read Secrets",
  ],
  [resource("true", "apps/v1/deployments"), ":11: Upgrade nightly: spec.checks[1].resource.apiVersion:"],
  [withCheck(`prometheus: {url: "https://a.example", query: 'up{c="$(CLUSTR)"}'}`), 'has "$(CLUSTR)"'],
  [withCheck('http: {url: "https://$(cluster).example"}'), 'has "$(cluster)"'],
  [`${UPGRADE}  notify: [{webhook: "https://a.example/$(CLUSTER)"}]\n`, "which is not filled here"],
])("a check that could never work is refused with its line (%#)", async (text, words) => {
  expect((await refusal(text)).message).toContain(words);
});
