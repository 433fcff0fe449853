import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { afterEach, expect, it, onTestFinished } from "vitest";
import { MAX_RECEIVES } from "../../../shared/adapters/queue.ts";
import { QUEUE_NAMES } from "../../../shared/model/messages.ts";
import { serve } from "../../shared/http/servers.ts";
import { callerOf, useAws } from "../../support/aws/aws.ts";
import { seededFates } from "../../support/aws/message-faults.ts";
import { NEW, OLD_MEMBER, plan, SERVERS, secret, upgrade, WORKERS } from "../../support/documents.ts";
import {
  eventually,
  pathOf,
  useChannelServer,
  useCli,
  useSharedControlPlane,
  writeKubeconfig,
} from "../../support/fixtures.ts";
import { awsError } from "../../support/moto.ts";
import { expectFinished } from "../../support/run.ts";

const TWO_WORKERS = Object.fromEntries(QUEUE_NAMES.map((queue) => [queue, 2]));
const [cluster, aws] = await Promise.all([
  useSharedControlPlane(),
  useAws({ "fleetroll:maxConcurrency": TWO_WORKERS }),
]);
const FUNCTIONS = Object.keys(aws.functions);

const takesPartInRollouts = (name) => !["analyse-rollout", "finish-apply", "prepare-table"].includes(name);

const SIGNING_KEY = btoa("the key that signs webhooks");
const PASSWORD = "the-password-of-the-registry";
const [SERVER_NAMES, WORKER_NAMES] = [
  ["s1", "s2", "s3"],
  ["w1", "w2", "w3"],
];

afterEach(() => {
  for (const name of FUNCTIONS) {
    expect(aws.refusalsOf(name), `what the policy of ${name} does not allow`).toEqual([]);
    expect(aws.functions[name].failures, name).toEqual([]);
  }
});

/** The CLI of somebody who has that role's URL. It gives what a command prints, and expects that exit code. */
function userOf(role) {
  const cli = useCli();
  async function run(line, code = 0) {
    const result = await cli.run(line.split(" "), { env: aws.envOf(role) });
    expect(result, line).toMatchObject({ code });
    return result.stdout + (code === 0 ? "" : result.stderr);
  }
  return { run, write: cli.write.bind(cli), list: async (kind) => JSON.parse(await run(`get ${kind} -o json`)).items };
}

function documents(channel, webhook) {
  const [own, secrets] = [{ namespace: "system-upgrade" }, [{ name: "registry" }]];
  return [
    secret("hook", { key: `whsec_${SIGNING_KEY}` }),
    { ...secret("registry", { password: PASSWORD }), metadata: { name: "registry", ...own } },
    plan("servers", { channel, nodeSelector: SERVERS, concurrency: 3 }, own),
    plan("workers", { channel, nodeSelector: WORKERS, concurrency: 2, drain: {}, secrets }, own),
    upgrade("k3s", ["servers", "workers"], {
      stages: [{ name: "all", approval: true }],
      hooks: [{ name: "end", when: "afterCluster", http: { url: `${webhook}?token=${PASSWORD}` }, secret: "hook" }],
      notify: [{ webhook, secret: "hook", events: ["ApprovalNeeded", "Succeeded"] }],
    }),
  ];
}

/** Loses every message of a cluster whose Job is running, until a sweep has made up for one. The sweeps go on. */
async function strand(job) {
  const steps = aws.sources["step-cluster"];
  await job.reached();
  steps.fateOf = () => "drop";
  await eventually(() => steps.dropped.length > 0 && !steps.busy);
  await aws.purge("step-cluster");
  job.release();
  onTestFinished(aws.fireRules(2000));
  await eventually(() =>
    expect(JSON.stringify(aws.callsOf("sweep").map(({ body }) => body.Entries))).toContain("step-cluster"),
  );
}

function expectOrderly(history) {
  const upgraded = history.nodes("job-created", "upgrade");
  expect(upgraded.slice(0, 3)).toEqual(SERVER_NAMES);
  expect(upgraded.slice(3).sort()).toEqual(WORKER_NAMES);
  expect(history.nodes("cordon").sort()).toEqual([...SERVER_NAMES, ...WORKER_NAMES]);
  expect(history.peakNodesDown(SERVER_NAMES)).toBe(1);
  expect(history.peakNodesDown()).toBe(2);
  expect(history.peakLiveJobsPerNode()).toBe(1);
  const lines = history.lines("cordon", "eviction", "job-created", "uncordon");
  expect(lines.indexOf("uncordon s3")).toBeLessThan(lines.findIndex((line) => line.startsWith("cordon w")));
  expect(lines.filter((line) => / w1\b/.test(line) && !line.endsWith(" pull"))).toEqual([
    "cordon w1",
    "eviction w1 web-0",
    "job-created w1 upgrade",
    "uncordon w1",
  ]);
}

async function expectNoLeak() {
  const { token, clientKey } = cluster.credential;
  const secrets = [token, clientKey, PASSWORD, SIGNING_KEY].filter(Boolean).flatMap((value) => [value, btoa(value)]);
  const places = {
    logs: FUNCTIONS.map((name) => aws.functions[name].logs).join(""),
    table: JSON.stringify(await aws.tableItems()),
    "calls to AWS": JSON.stringify(FUNCTIONS.flatMap((name) => aws.callsOf(name).map(({ body }) => body))),
  };
  for (const [place, content] of Object.entries(places)) {
    expect(content, place).toContain("NodeSucceeded");
    expect(secrets.filter((value) => content.includes(value)).length, `secrets in the ${place}`).toBe(0);
  }
}

it("upgrades a cluster with workers that race, and messages that are duplicated and dropped", async () => {
  const [admin, operator, viewer] = ["admin", "operator", "viewer"].map(userOf);
  const notified = [];
  const receiver = await serve(async (request, response) => {
    notified.push(new Webhook(SIGNING_KEY).verify(await text(request), request.headers).type);
    response.end();
  });
  const channel = (await useChannelServer()).release("stable", NEW);
  const file = admin.write("k3s.yaml", ...documents(channel, `http://${receiver}/hook`));
  const servers = SERVER_NAMES.map((name) => ({ name, roles: ["control-plane", "etcd"], version: OLD_MEMBER }));
  await cluster.kubelet.addNodes(...servers, ...WORKER_NAMES);
  await cluster.workloads.addReplicaSet({ name: "web", nodes: ["w1"] });
  cluster.kubelet.script({ runMs: 500 });
  const firstJob = cluster.kubelet.script({ node: "s1", hold: true });
  await cluster.mark();
  for (const queue of QUEUE_NAMES) aws.sources[queue].fateOf = seededFates(2, { duplicate: 0.4 });
  onTestFinished(() => {
    for (const queue of QUEUE_NAMES) aws.sources[queue].fateOf = () => "deliver";
  });

  await admin.run(`import --kubeconfig ${writeKubeconfig({ edge: cluster.credential })}`);
  expect(await operator.run(`apply -f ${file}`, 1)).toContain("needs the role admin");
  await admin.run(`apply -f ${file}`);
  await eventually(() => notified.includes("ApprovalNeeded"));
  expect(await viewer.run("approve k3s all", 1)).toContain("needs the role operator");
  await operator.run("approve k3s all");

  const steps = aws.sources["step-cluster"];
  await strand(firstJob);
  const lostInARow = steps.dropped.length;
  // Early on, what is lost is a timer, which costs seconds. A hand-over at the end would cost a minute.
  steps.fateOf = seededFates(7, { duplicate: 0.4, drop: 0.1, mostDrops: 2 });
  await admin.run("wait k3s");

  await eventually(() => expectFinished(cluster));
  expectOrderly(await cluster.history());
  const copy = await cluster.api.get(pathOf("secrets", { namespace: "system-upgrade", name: "registry" }));
  expect(copy.data).toEqual({ password: btoa(PASSWORD) });
  await eventually(() => expect(notified).toContain("Succeeded"));
  expect(notified).toContain("afterCluster");

  expect(steps.dropped.length).toBeGreaterThan(lostInARow);

  const events = await viewer.list("events");
  const ordered = events.filter(({ by }) => by).map(({ type, by }) => `${type} ${by}`);
  expect([...new Set(ordered)]).toEqual([
    `Imported ${callerOf("admin").arn}`,
    `Applied ${callerOf("admin").arn}`,
    `Approved ${callerOf("operator").arn}`,
  ]);
  expect(events.filter(({ type }) => type === "NodeSucceeded")).toHaveLength(6);

  steps.fateOf = () => "deliver";
  await cluster.kubelet.addNodes("late");
  await aws.send("cluster-events", { type: "cluster-changed", cluster: "edge" });
  await eventually(() => expectFinished(cluster));

  const trail = (await viewer.list("events")).map(({ id }) => id);
  expect(await aws.stream.deliver()).toBe(true);
  const published = aws.callsOf("publish-events").flatMap(({ body }) => body.Entries);
  expect(published.map(({ Detail }) => JSON.parse(Detail).id)).toEqual(expect.arrayContaining(trail));

  for (const name of QUEUE_NAMES.filter(takesPartInRollouts)) {
    expect(aws.sources[name].duplicated, name).not.toEqual([]);
    expect(aws.functions[name].peakConcurrency, name).toBe(2);
  }
  for (const name of FUNCTIONS.filter(takesPartInRollouts)) {
    expect(aws.functions[name].invocations, name).toBeGreaterThan(0);
    expect(aws.callsOf(name).length, name).toBeGreaterThan(0);
    expect(aws.functions[name].logs, name).not.toContain('"level":"ERROR"');
  }
  const beyondViewer = aws.refusalsOf("api-admin", aws.policies["api-viewer"]).map(({ action }) => action);
  expect(beyondViewer).toEqual(
    expect.arrayContaining(["dynamodb:UpdateItem", "kms:GenerateDataKey", "sqs:SendMessage"]),
  );
  await expectNoLeak();
});

it("sets aside what is malformed or on the wrong queue, handles the rest of its batch, and redrives", async () => {
  const [viewer, operator] = ["viewer", "operator"].map(userOf);
  const [observations, events] = [aws.sources["observe-cluster"], aws.sources["cluster-events"]];
  const observe = (name) => JSON.stringify({ format: 1, type: "observe-cluster", cluster: name });
  const event = JSON.stringify({ type: "cluster-changed", cluster: "announced" });
  const sent = {
    "observe-cluster": [observe("before"), "{not json", observe("after")],
    "cluster-events": [observe("smuggled"), event],
  };
  const read = (name) => aws.callsOf("observe-cluster").some(({ body }) => body.Key?.sk.S === name);
  const batchesWith = ({ batches }, body) => batches.filter(({ bodies }) => bodies.includes(body));
  const tries = () => [batchesWith(observations, "{not json").length, batchesWith(events, observe("smuggled")).length];
  const letters = async () => (await viewer.list("dead-letters")).map(({ queue, body }) => `${queue} ${body}`).sort();
  const expected = [`cluster-events ${observe("smuggled")}`, "observe-cluster {not json"];

  for (const [queue, bodies] of Object.entries(sent)) {
    await aws.sources[queue].hold();
    for (const body of bodies) await aws.send(queue, body);
    aws.sources[queue].release();
  }
  await eventually(() => expect(tries()).toEqual([MAX_RECEIVES, MAX_RECEIVES]));
  await eventually(async () => expect(await letters()).toEqual(expected));

  expect(batchesWith(observations, observe("after"))).toEqual([
    { bodies: expect.arrayContaining(sent["observe-cluster"]), failed: ["{not json"] },
  ]);
  expect(batchesWith(events, event)).toEqual([{ bodies: sent["cluster-events"], failed: [observe("smuggled")] }]);
  expect(["before", "after", "announced", "smuggled"].filter(read)).toEqual(["before", "after", "announced"]);

  expect(await viewer.run("redrive", 1)).toContain("needs the role operator");
  await Promise.all([observations.hold(), events.hold()]);
  await operator.run("redrive");
  expect(await letters()).toEqual([]);
  for (const source of [observations, events]) source.release();
  await eventually(() => tries().every((count) => count > MAX_RECEIVES));
});

it("lets nobody in whose signature is wrong", async () => {
  const before = aws.functions["api-viewer"].invocations;
  const result = await useCli().run(["get", "clusters"], {
    env: { ...aws.envOf("viewer"), AWS_SECRET_ACCESS_KEY: "x" },
  });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("AWS") });
  expect(aws.functions["api-viewer"].invocations).toBe(before);
});

it("finishes a large apply that the API could store only a part of", async () => {
  const admin = userOf("admin");
  const names = Array.from({ length: 52 }, (_, index) => `large-${index}`);
  const file = admin.write("large.yaml", secret("large", { key: PASSWORD }), ...names.map((name) => plan(name)));
  const stored = async () => (await admin.list("plans")).filter(({ metadata }) => names.includes(metadata.name));
  const byAdmin = (call) => aws.callsOf("api-admin").includes(call);
  onTestFinished(
    aws.intercept((call) =>
      byAdmin(call) && call.operation === "TransactWriteItems" && JSON.stringify(call.body).includes('"large-30"')
        ? awsError("AccessDeniedException")
        : undefined,
    ),
  );
  // The command repeats its order until `finish-apply` has stored the rest.
  await admin.run(`apply -f ${file}`);
  expect(await stored()).toHaveLength(52);
  await eventually(async () => expect((await aws.tableItems()).filter(({ pk }) => pk.S === "applies")).toEqual([]));
  expect(aws.callsOf("finish-apply").map(({ operation }) => operation)).toContain("TransactWriteItems");
});
