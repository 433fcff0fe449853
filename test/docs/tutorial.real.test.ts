import { expect, it } from "vitest";
import { install } from "../shared/distributions/real-cluster.ts";
import { useCli, useSharedControlPlane } from "../support/fixtures.ts";
import { read } from "./pages.ts";

const cluster = await useSharedControlPlane();

/** Each command of the tutorial that is followed by its output. */
const steps = [...read("docs/tutorial.md").matchAll(/```sh\n(.+)\n```[^`]*(?:`[^`\n]+`[^`]*)*```text\n([^`]+)```/g)];

it("prints what the tutorial shows, where a line of dots stands for lines that are left out", async () => {
  await install(cluster, "k3s", "v1.34.1", ["s1", "w1"]);
  const cli = useCli();
  expect(steps).toHaveLength(4);

  for (const [, command, shown] of steps) {
    const args = command === "npm start" ? ["demo"] : command.split(" ").slice(1);
    const { code, stdout, stderr } = await cli.run(args, { env: { KUBECONFIG: cluster.kubeconfig } });

    expect(code).toBe(0);
    for (const part of shown.split("...\n")) expect(stderr + stdout).toContain(part);
  }
});
