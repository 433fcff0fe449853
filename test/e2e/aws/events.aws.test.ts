import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { CreateTableCommand, DescribeTableCommand } from "@aws-sdk/client-dynamodb";
import { CreateKeyCommand } from "@aws-sdk/client-kms";
import { Ajv } from "ajv";
import { afterAll, afterEach, describe, expect, it, onTestFinished } from "vitest";
import { checkDeployment } from "../../../functions/prepare-table/handler.ts";
import { kmsClient } from "../../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../../shared/adapters/aws/store.ts";
import { kmsVault } from "../../../shared/adapters/aws/vault.ts";
import { NO_QUEUE } from "../../../shared/adapters/queue.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { createState, transact } from "../../../shared/state/transaction.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { ROOT } from "../../docs/pages.ts";
import { serve } from "../../shared/http/servers.ts";
import { useAws } from "../../support/aws/aws.ts";
import { LambdaFunction } from "../../support/aws/lambda-function.ts";
import { plan, secret, upgrade } from "../../support/documents.ts";
import { eventually, useCli } from "../../support/fixtures.ts";
import { useServer } from "../../support/handler-context.ts";
import { awsError } from "../../support/moto.ts";
import { NIGHTLY } from "../../support/nightly.ts";

const PASSWORD = "hunter2-of-the-channel";

// Stands in for X-Ray's daemon.
const daemon = createSocket("udp4");
const traces = [];
daemon.on("message", (packet) => traces.push(JSON.parse(packet.toString().split("\n")[1])));
await once(daemon.bind(0, "127.0.0.1"), "listening");
afterAll(() => void daemon.close());

const aws = await useAws({ "fleetroll:tracing": true });
for (const { setup } of Object.values(aws.functions)) {
  Object.assign(setup.env, {
    ...{ AWS_EXECUTION_ENV: "AWS_Lambda_nodejs24.x", LAMBDA_TASK_ROOT: setup.folder },
    AWS_LAMBDA_INITIALIZATION_TYPE: "on-demand",
    AWS_XRAY_DAEMON_ADDRESS: `127.0.0.1:${daemon.address().port}`,
    _X_AMZN_TRACE_ID: "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1",
  });
}
const state = createState(dynamoStore(aws.table.client, aws.table.name), NO_QUEUE, systemClock);

const accepted = [];
/** Picks entries that EventBridge is to refuse, in a reply of 200. */
let refuses = (_message) => false;
aws.intercept(async ({ operation, body }, forward) => {
  if (operation !== "PutEvents") return undefined;
  const passed = body.Entries.filter(({ Detail }) => !refuses(JSON.parse(Detail).message));
  const results = passed.length > 0 ? (await forward({ Entries: passed })).body.Entries : [];
  accepted.push(...passed.filter((_, index) => results[index].EventId));
  const Entries = body.Entries.map((entry) => results[passed.indexOf(entry)] ?? { ErrorCode: "ThrottlingException" });
  return { status: 200, body: { FailedEntryCount: Entries.length - passed.length, Entries } };
});

/** What the bus has accepted since the last call, as a rule's target would get it. */
function received() {
  return accepted.splice(0).map(({ Source, DetailType, Time, Detail }) => ({
    ...{ source: Source, "detail-type": DetailType },
    ...{ time: new Date(Time * 1000).toISOString(), detail: JSON.parse(Detail) },
  }));
}

async function asAdmin(cli, ...args) {
  const result = await cli.run(args, { env: aws.envOf("admin") });
  expect(result).toMatchObject({ code: 0 });
  return result.stdout;
}

afterEach(() => {
  for (const name of Object.keys(aws.functions)) expect(aws.refusalsOf(name), name).toEqual([]);
});

describe("events out", () => {
  /** Stores that many events, and gives a function that lists the numbers of those that have arrived since. */
  async function happen(amount) {
    await aws.stream.deliver();
    received();
    await transact(state, (transaction) => {
      for (let number = 0; number < amount; number++)
        recordEvent(transaction, { type: "Warning", message: `${number}` });
    });
    return () =>
      received()
        .filter(({ detail }) => /^\d+$/.test(detail.message))
        .map(({ detail }) => detail);
  }
  const numbersOf = (details) => details.map(({ message }) => Number(message)).sort((a, b) => a - b);
  const upTo = (amount) => Array.from({ length: amount }, (_, number) => number);

  afterEach(() => {
    refuses = () => false;
  });

  it("sends again just the entries that a call has refused", async () => {
    const arrived = await happen(12);
    const once = new Set(["3", "7"]);
    refuses = (message) => once.delete(message);
    expect(await aws.stream.deliver()).toBe(true);
    expect(numbersOf(arrived())).toEqual(upTo(12));
  });

  it("goes on from an entry that stays refused, and repeats others under their ids", async () => {
    const arrived = await happen(12);
    refuses = (message) => message === "8";
    expect(await aws.stream.deliver()).toBe(false);
    const first = arrived();
    refuses = () => false;
    expect(await aws.stream.deliver()).toBe(true);
    const second = arrived();
    expect([numbersOf(first), numbersOf(second)]).toEqual([
      [...upTo(8), 9],
      [8, 9, 10, 11],
    ]);
    expect(new Set([...first, ...second].map(({ id }) => id)).size).toBe(12);
  });

  it("loses nothing while the bus refuses whole calls, and shows AWS's message nowhere", async () => {
    const arrived = await happen(2);
    const fix = aws.intercept(({ operation }) =>
      operation === "PutEvents" ? awsError("InvalidSignatureException", { message: PASSWORD }) : undefined,
    );
    onTestFinished(fix);
    expect(await aws.stream.deliver()).toBe(false);
    fix();
    expect(await aws.stream.deliver()).toBe(true);
    expect(numbersOf(arrived())).toEqual(upTo(2));
    await eventually(() =>
      expect(traces).toContainEqual(expect.objectContaining({ name: "EventBridge", error: true })),
    );
    expect(aws.functions["publish-events"].logs).toContain("InvalidSignatureException");
    expect(aws.functions["publish-events"].logs + JSON.stringify(traces)).not.toContain(PASSWORD);
  });
});

it("a command's events reach the bus as the schema says, and its secrets reach no event and no trace", async () => {
  const cli = useCli();
  const asked = [];
  const host = await serve((request, response) => {
    asked.push(request.url);
    response.writeHead(404).end();
  });
  const documents = [
    secret("login", { password: PASSWORD }),
    plan("k3s", { channel: `http://${host}/stable?key=${PASSWORD}` }),
    upgrade("up", ["k3s"]),
  ];
  await asAdmin(cli, "apply", "-f", cli.write("up.yaml", ...documents));
  await eventually(() => expect(asked.join()).toContain(PASSWORD));

  expect(await aws.stream.deliver()).toBe(true);
  const events = received();
  const applied = JSON.parse(await asAdmin(cli, "get", "events", "-o", "json")).items.filter(
    ({ type }) => type === "Applied",
  );
  expect(applied).not.toEqual([]);
  expect(events.filter((event) => event["detail-type"] === "Applied").map(({ detail }) => detail)).toMatchObject(
    applied,
  );
  const matches = new Ajv({ validateFormats: false }).compile(
    JSON.parse(readFileSync(join(ROOT, "dist/schemas/event.json"), "utf8")),
  );
  expect(events.filter((event) => !matches(event))).toEqual([]);

  await eventually(() => {
    expect(traces).toContainEqual(
      expect.objectContaining({ name: "KMS", aws: { operation: "Decrypt" }, http: { response: { status: 200 } } }),
    );
    expect(traces).toContainEqual(
      expect.objectContaining({ name: "## handler", annotations: { ColdStart: true, Service: "Fleetroll/Pipeline" } }),
    );
  });
  for (const hidden of [PASSWORD, btoa(PASSWORD)]) expect(JSON.stringify([events, traces])).not.toContain(hidden);
  expect(JSON.stringify(traces)).not.toContain(host);
});

// By day, the sandbox holds the same handlers to these policies.
it.runIf(NIGHTLY)("an alert fires and is resolved, and a test reaches its receiver", async () => {
  const [cli, pager] = [useCli(), await useServer()];
  const notify = [{ alertmanager: { url: `${pager.url}/?key=${PASSWORD}` }, secret: "pager", events: ["Failed"] }];
  const documents = [secret("pager", { token: "t0ken" }), plan("paged"), upgrade("paged", ["paged"], { notify })];
  const alerts = () =>
    pager.calls
      .flatMap(({ body }) => JSON.parse(body))
      .map(({ labels, endsAt }) => `${labels.alertname} ${Date.parse(endsAt) > Date.now() ? "fires" : "has ended"}`);
  // A `run` that selects no cluster fails.
  await cli.run(["run", "--imported", "-f", cli.write("paged.yaml", ...documents)], { env: aws.envOf("admin") });
  await eventually(() => expect(alerts()).toContain("FleetrollRolloutFailed fires"));
  expect(await asAdmin(cli, "notify", "test", "paged")).toContain("1 of 1 receiver");
  await asAdmin(cli, "delete", "upgrade", "paged");
  await eventually(() => expect(alerts().at(-1)).toBe("FleetrollRolloutFailed has ended"));
  expect(String(alerts())).toContain("FleetrollTest");
  expect(new Set(pager.calls.map(({ url, headers }) => `${url.search} ${headers.authorization}`))).toEqual(
    new Set([`?key=${PASSWORD} Bearer t0ken`]),
  );
});

it("a cluster event from a topic becomes a refresh", async () => {
  const event = { source: "my.app", "detail-type": "cluster-changed", detail: { cluster: "edge" } };
  await aws.send("cluster-events", { Type: "Notification", Message: JSON.stringify(event) });
  await eventually(() => expect(aws.callsOf("observe-cluster").map(({ body }) => body.Key?.sk.S)).toContain("edge"));
});

it("the sweep looks at every queue of dead letters", async () => {
  await aws.send("sweep", { format: 1, type: "sweep" });
  await eventually(() => expect(aws.sources.sweep.batches).toMatchObject([{ failed: [] }]));
  const asked = aws.callsOf("sweep").filter(({ operation }) => operation === "GetQueueAttributes");
  expect(new Set(asked.map(({ body }) => body.QueueUrl)).size).toBe(Object.keys(aws.sources).length);
});

describe("a deployment", () => {
  const check = aws.functions["prepare-table"];
  const own = {
    TableName: aws.table.name,
    KeyArn: check.setup.env.FLEETROLL_KEY,
    Agents: "unset",
    NeedsStream: "false",
  };

  /** Gives what CloudFormation is told. */
  async function deploy(properties, request = { RequestType: "Create" }, target = check) {
    const answers = [];
    const host = await serve(async (incoming, response) => {
      // S3 refuses a type that the URL was not signed with.
      if (incoming.method !== "PUT" || incoming.headers["content-type"]) response.statusCode = 403;
      else answers.push(JSON.parse(await text(incoming)));
      response.end();
    });
    const ids = { StackId: "stack", RequestId: "request", LogicalResourceId: "Settings" };
    await target.invoke({
      ...ids,
      ...request,
      ResponseURL: `http://${host}/`,
      ResourceProperties: { ...own, ...properties },
    });
    expect(answers).toMatchObject([{ ...ids, PhysicalResourceId: "Settings" }]);
    return answers[0];
  }

  it("fails if it forgets the agents that have called, and can always be rolled back", async () => {
    expect(await deploy({})).toMatchObject({ Status: "SUCCESS" });
    const key = { partition: "agents", sort: "ship-7" };
    await state.store.transact([{ type: "put", item: { key, revision: "1", value: {} }, expect: "absent" }]);
    onTestFinished(() => state.store.transact([{ type: "delete", key, expect: "any" }]));

    expect(await deploy({})).toMatchObject({
      Status: "FAILED",
      Reason: expect.stringMatching(/ship-7.*Set fleetroll:agents/),
    });
    for (const Agents of ["true", "false"]) expect(await deploy({ Agents })).toMatchObject({ Status: "SUCCESS" });
    expect(await deploy({}, { RequestType: "Delete", PhysicalResourceId: "Settings" })).toMatchObject({
      Status: "SUCCESS",
    });
  });

  it("is refused a key that does not open the table's records", async () => {
    const cli = useCli();
    await asAdmin(cli, "apply", "-f", cli.write("secret.yaml", secret("sealed", { password: PASSWORD })));
    const kms = kmsClient(aws.config);
    const KeyArn = (await kms.send(new CreateKeyCommand({}))).KeyMetadata.Arn;
    // Not through the function, which would try for minutes in case its new policy was still on the way.
    await expect(checkDeployment(state.store, kmsVault(kms, KeyArn, systemClock), { ...own, KeyArn })).rejects.toThrow(
      "fleetroll:keyArn=",
    );
    expect(await deploy({})).toMatchObject({ Status: "SUCCESS" });
  });

  describe("that takes over a table", () => {
    // This stack's role is for its own table, so its policy does not judge these calls.
    const other = new LambdaFunction({ ...check.setup, env: { ...check.setup.env, AWS_ACCESS_KEY_ID: "OTHER" } });
    afterAll(() => other.stop());
    const takeOver = (TableName) => deploy({ TableName, NeedsStream: "true" }, undefined, other);
    const describeTable = async (TableName) =>
      (await aws.table.client.send(new DescribeTableCommand({ TableName }))).Table;
    async function createTable(TableName, StreamSpecification) {
      const { KeySchema } = await describeTable(aws.table.name);
      const AttributeDefinitions = KeySchema.map(({ AttributeName }) => ({ AttributeName, AttributeType: "S" }));
      const definition = {
        TableName,
        KeySchema,
        AttributeDefinitions,
        StreamSpecification,
        BillingMode: "PAY_PER_REQUEST",
      };
      await aws.table.client.send(new CreateTableCommand(definition));
    }

    it("turns its stream on, or keeps the one that it has", async () => {
      await createTable("kept");
      const answers = [await takeOver("kept"), await takeOver("kept")];
      const { LatestStreamArn: StreamArn, StreamSpecification } = await describeTable("kept");
      expect(StreamSpecification).toEqual({ StreamEnabled: true, StreamViewType: "NEW_IMAGE" });
      expect(answers).toMatchObject(Array(2).fill({ Status: "SUCCESS", Data: { StreamArn } }));
    });

    it("fails if its stream has no new images", async () => {
      await createTable("keys-only", { StreamEnabled: true, StreamViewType: "KEYS_ONLY" });
      expect(await takeOver("keys-only")).toMatchObject({
        Status: "FAILED",
        Reason: expect.stringContaining("KEYS_ONLY"),
      });
    });
  });
});
