import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { readResources } from "../../../cli/input/read-resources.ts";
import { UserError } from "../../../shared/errors.ts";

export const PLAN = `apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: agents
  namespace: system-upgrade
spec:
  version: v1.33.5+rke2r1
  concurrency: 3
  nodeSelector:
    matchExpressions:
      - {key: pool, operator: In, values: ["false"]}
  drain:
    timeout: 5m
    force: true
  window:
    days: [friday]
    startTime: "21:15"
    endTime: "23:45"
    timeZone: America/Sao_Paulo
  upgrade:
    image: rancher/rke2-upgrade
`;

export const SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: script}\n";
export const UPGRADE =
  "apiVersion: fleetroll/v1\nkind: Upgrade\nmetadata: {name: nightly}\nspec:\n  clusters: {}\n  plans: [agents]\n";

/** The sample Plan with one piece replaced. */
export function edited(from, to) {
  expect(PLAN).toContain(from);
  return PLAN.replace(from, () => to);
}

export function folderOf(files) {
  const folder = mkdtempSync(join(tmpdir(), "fleetroll-input-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function fileOf(content) {
  return join(folderOf({ "in.yaml": content }), "in.yaml");
}

export function read(content, set = []) {
  return readResources({ file: [fileOf(content)], set });
}

export async function first(content, set = []) {
  return (await read(content, set)).resources[0];
}

export async function refusal(content, set = []) {
  const error = await read(content, set).catch((caught) => caught);
  expect(error).toBeInstanceOf(UserError);
  return error;
}
