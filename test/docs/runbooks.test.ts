import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { DISTRIBUTIONS } from "../../shared/distributions/table.ts";

const guide = readFileSync(new URL("../../docs/guides/restore-a-snapshot.md", import.meta.url), "utf8");

test.each([
  ["kubeadm", "etcd"],
  ["k3s", "etcd"],
  ["k3s", "sqlite"],
  ["rke2", "etcd"],
])("the guide has the commands of the runbook for %s with %s, in its order", (name, datastore) => {
  const steps = DISTRIBUTIONS.find((each) => each.name === name).restoreSteps(datastore);
  const commands = steps.flatMap((step) =>
    step.commands.map((line) => line.replace("rke2-server", "k3s").replace(/rke2(?!\/bin)/g, "k3s")),
  );
  let rest = guide;
  for (const command of commands) {
    expect(rest).toContain(command);
    rest = rest.slice(rest.indexOf(command) + command.length);
  }
  expect(commands.length).toBeGreaterThan(5);
});
