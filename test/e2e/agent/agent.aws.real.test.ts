import { expect, it } from "vitest";
import { OPERATION_NAMES, OPERATIONS } from "../../../shared/model/api/operations.ts";
import { QUEUE_NAMES } from "../../../shared/model/messages.ts";
import { documents, expectNoCredential, startAgent } from "../../support/agent.ts";
import { useAws } from "../../support/aws/aws.ts";
import { eventually, useCli, useControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { expectFinished } from "../../support/run.ts";

const TWO_WORKERS = Object.fromEntries(QUEUE_NAMES.map((queue) => [queue, 2]));
const [cluster, aws] = await Promise.all([
  useControlPlane(),
  useAws({ "fleetroll:agents": "true", "fleetroll:maxConcurrency": TWO_WORKERS }),
]);

it("upgrades a cluster through the agents' own URL, which serves nothing else, and within each function's policy", async () => {
  await cluster.kubelet.addNodes(SERVER, "w1");
  const cli = useCli();
  const admin = (...args) => cli.json(args, { env: aws.envOf("admin") });
  const { token } = (await admin("import", "ship", "--agent")).json;
  for (const { method, path } of [...OPERATION_NAMES.map((name) => OPERATIONS[name]), { path: "/openapi.json" }]) {
    const url = new URL(path.replaceAll(/\{\w+\}/g, "ship"), aws.agentUrl);
    expect((await fetch(url, { method, headers: { authorization: `Bearer ${token}` } })).status).toBe(404);
  }

  const agent = startAgent(aws.agentUrl, token, cluster.kubeconfig);
  await eventually(async () =>
    expect((await admin("get", "clusters")).json.items).toMatchObject([{ status: { nodes: 2 } }]),
  );
  const file = cli.write("up.yaml", ...documents());
  expect(await admin("plan", "-f", file, "--detailed-exitcode")).toMatchObject({ code: 2 });
  await admin("apply", "-f", file);
  aws.fireRules(10_000);
  expect(await admin("wait", "k3s")).toMatchObject({ code: 0 });
  await expectFinished(cluster);
  expect((await cluster.history()).nodes("job-created", "upgrade")).toEqual(["s1", "w1"]);

  const names = Object.keys(aws.functions);
  expect(names.flatMap((name) => [...aws.refusalsOf(name), ...aws.functions[name].failures])).toEqual([]);
  const sent = names.map((name) => JSON.stringify(aws.callsOf(name)) + aws.functions[name].logs);
  expectNoCredential([...sent, agent.stderr], token, cluster.credential.token);
});
