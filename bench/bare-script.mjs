// The least that upgrades nodes: cordon, create the Job, watch it finish, uncordon. It has no dependency to load, keeps
// its connections alive, shares one watch, and starts the next node as soon as a slot is free.
// Usage: node bare-script.mjs KUBECONFIG.json JOB.json CONCURRENCY, with NODE_NAME in the Job where the node belongs.
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const [kubeconfigFile, jobFile, concurrency] = process.argv.slice(2);
const { clusters, users } = JSON.parse(readFileSync(kubeconfigFile, "utf8"));
const { server, "certificate-authority-data": ca } = clusters[0].cluster;
const agent = new Agent({ keepAlive: true, noDelay: true, ca: Buffer.from(ca, "base64") });
const jobTemplate = readFileSync(jobFile, "utf8");
const jobs = `/apis/batch/v1/namespaces/${JSON.parse(jobTemplate).metadata.namespace}/jobs`;

function send(method, path, body) {
  const headers = {
    authorization: `Bearer ${users[0].user.token}`,
    "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
  };
  return new Promise((resolve, reject) => {
    request(server + path, { method, headers, agent }, (response) =>
      response.statusCode < 300 ? resolve(response) : reject(new Error(`${method} ${path}: ${response.statusCode}`)),
    )
      .on("error", reject)
      .end(body);
  });
}

const call = async (method, path, body) => json(await send(method, path, body));
const cordon = (node, unschedulable) =>
  call("PATCH", `/api/v1/nodes/${node}`, JSON.stringify({ spec: { unschedulable } }));

const [nodes, existing] = await Promise.all([call("GET", "/api/v1/nodes"), call("GET", `${jobs}?limit=1`)]);
const watch = await send("GET", `${jobs}?watch=1&resourceVersion=${existing.metadata.resourceVersion}`);
const waiting = new Map();
createInterface({ input: watch }).on("line", (line) => {
  const { metadata, status } = JSON.parse(line).object;
  const verdict = status.conditions?.find(({ type }) => type === "Complete" || type === "Failed");
  if (verdict) waiting.get(metadata.name)?.(verdict.type);
});

async function upgrade(node) {
  const job = jobTemplate.replaceAll("NODE_NAME", node);
  const verdict = new Promise((resolve) => waiting.set(JSON.parse(job).metadata.name, resolve));
  await cordon(node, true);
  await call("POST", jobs, job);
  if ((await verdict) !== "Complete") throw new Error(`The Job on ${node} failed`);
  await cordon(node, false);
}

const queue = nodes.items.map((node) => node.metadata.name);
await Promise.all(
  Array.from({ length: Number(concurrency) }, async () => {
    while (queue.length > 0) await upgrade(queue.shift());
  }),
);
process.exit(0);
