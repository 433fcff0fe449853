// An emulated AWS on loopback, for `*.aws.test.ts` and `*.aws.real.test.ts`.

import { randomUUID } from "node:crypto";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CreateTableCommand } from "@aws-sdk/client-dynamodb";
import { CreateKeyCommand } from "@aws-sdk/client-kms";
import { CreateQueueCommand } from "@aws-sdk/client-sqs";
import { dynamoClient, kmsClient, sqsClient } from "../../shared/adapters/aws/clients.ts";
import { TABLE } from "../../shared/adapters/aws/settings.ts";
import { MAX_RECEIVES } from "../../shared/adapters/queue.ts";
import { QUEUE_NAMES } from "../../shared/model/messages.ts";
import { needBinary } from "./binaries.ts";
import { type MotoProxy, startMotoProxy } from "./moto-proxy.ts";
import { hasEnded, kill, scratchFolder, spawnOwned } from "./processes.ts";

export { type AwsCall, awsError, type Interceptor } from "./moto-proxy.ts";

const REGION = "us-east-1";
const ACCOUNT = "123456789012";
const CREDENTIALS = { accessKeyId: "testing", secretAccessKey: "not-a-secret" };

export interface Moto extends MotoProxy {
  /** For a process that is to reach this emulator and nothing else. */
  env: Record<string, string>;
  /** For `dynamoClient` and the like. */
  config: { endpoint: string; region: string; credentials: typeof CREDENTIALS };
  /** Gives its name. */
  createTable(name?: string): Promise<string>;
  /** Each with its dead-letter queue; by default those of the pipeline. Gives what `sqsQueue` takes. */
  createQueues(
    names?: readonly string[],
  ): Promise<{ queues: Record<string, string>; deadLetterQueues: Record<string, string> }>;
  /** Gives its ARN. */
  createKey(): Promise<string>;
}

async function startServer(folder: string): Promise<{ port: number; stop(): Promise<void> }> {
  const program = needBinary("moto_server");
  const logFile = join(folder, "moto.log");
  const log = openSync(logFile, "w");
  const env = { PATH: process.env.PATH, HOME: folder, AWS_EC2_METADATA_DISABLED: "true", PYTHONUNBUFFERED: "1" };
  const child = spawnOwned(program, ["-H", "127.0.0.1", "-p", "0"], { env, stdio: ["ignore", log, log] });
  closeSync(log);
  for (;;) {
    const said = readFileSync(logFile, "utf8");
    const port = /Running on http:\/\/127\.0\.0\.1:(\d+)\s/.exec(said)?.[1];
    if (port) return { port: Number(port), stop: () => kill(child) };
    if (hasEnded(child)) throw new Error(`moto_server ended:\n${said}`);
    await sleep(50);
  }
}

function tableDefinition(TableName: string): CreateTableCommand {
  const { dueIndex } = TABLE;
  const keySchema = ({ partitionKey, sortKey }: { partitionKey: string; sortKey: string }) => [
    { AttributeName: partitionKey, KeyType: "HASH" as const },
    { AttributeName: sortKey, KeyType: "RANGE" as const },
  ];
  return new CreateTableCommand({
    TableName,
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: [TABLE.partitionKey, TABLE.sortKey, dueIndex.partitionKey, dueIndex.sortKey].map(
      (AttributeName) => ({ AttributeName, AttributeType: AttributeName === dueIndex.sortKey ? "N" : "S" }),
    ),
    KeySchema: keySchema(TABLE),
    GlobalSecondaryIndexes: [
      { IndexName: dueIndex.name, KeySchema: keySchema(dueIndex), Projection: { ProjectionType: "KEYS_ONLY" } },
    ],
  });
}

export async function startMoto(): Promise<Moto> {
  const folder = scratchFolder();
  const server = await startServer(folder);
  const proxy = await startMotoProxy(server.port);
  const config = { endpoint: proxy.endpoint, region: REGION, credentials: CREDENTIALS };
  const [dynamo, sqs, kms] = [dynamoClient(config), sqsClient(config), kmsClient(config)];

  async function createQueue(QueueName: string, Attributes = {}): Promise<string> {
    return String((await sqs.send(new CreateQueueCommand({ QueueName, Attributes }))).QueueUrl);
  }

  // moto loads a service at its first request, which on a busy machine takes longer than the clients wait.
  for (const [service, target] of [
    ["dynamodb", "DynamoDB_20120810.ListTables"],
    ["sqs", "AmazonSQS.ListQueues"],
    ["kms", "TrentService.ListKeys"],
  ] as const) {
    const authorization = `AWS4-HMAC-SHA256 Credential=testing/20300101/${REGION}/${service}/aws4_request`;
    const headers = { authorization, "x-amz-target": target, "content-type": "application/x-amz-json-1.0" };
    await (await fetch(`http://127.0.0.1:${server.port}`, { method: "POST", headers, body: "{}" })).arrayBuffer();
  }

  return {
    ...proxy,
    config,
    env: {
      AWS_ENDPOINT_URL: proxy.endpoint,
      AWS_REGION: REGION,
      AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_CONFIG_FILE: join(folder, "no-config"),
      AWS_SHARED_CREDENTIALS_FILE: join(folder, "no-credentials"),
    },
    async createTable(name = `state-${randomUUID()}`) {
      await dynamo.send(tableDefinition(name));
      return name;
    },
    async createQueues(names = QUEUE_NAMES) {
      const queues: Record<string, string> = {};
      const deadLetterQueues: Record<string, string> = {};
      for (const name of names) {
        const own = `${name}-${randomUUID()}`;
        const deadLetterTargetArn = `arn:aws:sqs:${REGION}:${ACCOUNT}:${own}-dead`;
        deadLetterQueues[name] = await createQueue(`${own}-dead`);
        queues[name] = await createQueue(own, {
          RedrivePolicy: JSON.stringify({ deadLetterTargetArn, maxReceiveCount: MAX_RECEIVES }),
        });
      }
      return { queues, deadLetterQueues };
    },
    createKey: async () => String((await kms.send(new CreateKeyCommand({}))).KeyMetadata?.Arn),
    async stop() {
      for (const client of [dynamo, sqs, kms]) client.destroy();
      await proxy.stop();
      await server.stop();
    },
  };
}

/** Await it at the top of a file, whose tests then share it. Each test begins with no `calls`, and its interceptors end with it. */
export async function useMoto(): Promise<Moto> {
  // Imported here, so that a benchmark can call `startMoto` outside vitest.
  const { afterAll, afterEach, beforeEach } = await import("vitest");
  const moto = await startMoto();
  let removers: (() => void)[] | undefined;
  beforeEach(() => {
    moto.calls.length = 0;
    removers = [];
  });
  afterEach(() => {
    for (const remove of removers ?? []) remove();
    removers = undefined;
  });
  afterAll(() => moto.stop());
  return {
    ...moto,
    intercept(interceptor) {
      const remove = moto.intercept(interceptor);
      removers?.push(remove);
      return remove;
    },
  };
}
