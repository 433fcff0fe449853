import { sandboxWorld } from "../../../cli/commands/demo.ts";
import { connectTo } from "../../../cli/remote/connect.ts";
import { handle } from "../../../runtime/handlers.ts";
import { loopFilter } from "../../../runtime/lambda/loop-guard.ts";
import { queueFunction } from "../../../runtime/lambda/queue-function.ts";
import { urlFunction } from "../../../runtime/lambda/url-function.ts";
import { SandboxFleet } from "../../../sandbox/fleet.ts";
import type { VirtualTimeline } from "../../../sandbox/timeline.ts";
import { sqsQueue } from "../../../shared/adapters/aws/queue.ts";
import { dynamoStore } from "../../../shared/adapters/aws/store.ts";
import { kmsVault } from "../../../shared/adapters/aws/vault.ts";
import { once } from "../../../shared/data/collections.ts";
import { digestOf } from "../../../shared/data/digest.ts";
import { ClusterError } from "../../../shared/errors.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import { ClusterClientPool } from "../../../shared/kube/client-pool.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import { CALL_DEADLINE_MS, type ClusterClient } from "../../../shared/model/cluster-client.ts";
import { encodeMessage, QUEUE_NAMES, QUEUES } from "../../../shared/model/messages.ts";
import type { Event } from "../../../shared/model/records/event.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { createState } from "../../../shared/state/transaction.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { Random } from "../random.ts";
import { Scheduler, withVirtualTime } from "../scheduler.ts";
import { DynamoModel, type DynamoSettings } from "./dynamo.ts";
import { EventSource } from "./event-source.ts";
import { LambdaModel } from "./lambda.ts";
import type { Limits } from "./limits.ts";
import { type FunctionProcess, timingOf } from "./process.ts";

const START = Date.parse("2027-01-04T12:00:00Z");
const ASSUMED_MS = { clusterCall: 50, toTheUrl: 30 };
const DEFAULT_QUOTA = 1000;

export interface AccountSettings extends DynamoSettings {
  limits: Limits;
  /** How many invocations may run at once. */
  quota?: number;
  seed?: number;
}

/** A data key is its own ciphertext. */
const DATA_KEY = { Plaintext: Buffer.alloc(32, 1), CiphertextBlob: Buffer.alloc(32, 1) };
const KMS = { GenerateDataKey: () => DATA_KEY, Decrypt: () => DATA_KEY };

/** The stock stack in a modelled AWS account, with the product's own functions, adapters and client. */
export class Account {
  readonly timeline: VirtualTimeline;
  readonly fleet: SandboxFleet;
  readonly dynamo: DynamoModel;
  readonly lambda: LambdaModel;
  readonly queues: Record<string, EventSource> = {};
  /** What the functions have logged as errors, and counted as metrics. */
  readonly errors = new Map<string, number>();
  readonly metrics = new Map<string, number>();
  onEvent: ((event: Event) => void) | undefined;
  onRequest: HandlerContext["web"]["request"] | undefined;
  readonly #scheduler: Scheduler;
  readonly #random: Random;
  readonly #orderKeys = new Map<string, string>();
  #ids = 0;

  constructor({ limits, quota = DEFAULT_QUOTA, seed = 1, ...ofTable }: AccountSettings) {
    const random = new Random(seed);
    this.#random = random;
    this.#scheduler = new Scheduler(random, START);
    const { timeline } = this.#scheduler;
    this.timeline = timeline;
    this.fleet = new SandboxFleet(timeline);
    this.dynamo = new DynamoModel(timeline, random, ofTable);
    this.lambda = new LambdaModel(timeline, random, { limits, quota }, (name, process) => this.#load(name, process));
    for (const name of QUEUES)
      this.queues[name] = new EventSource(name, limits[name].source, timeline, random, this.lambda);
    this.#everyMinute();
  }

  /** Runs the account until `work` is done. It throws if that takes longer than `withinMs` of simulated time. */
  run<T>(withinMs: number, work: () => Promise<T>): Promise<T> {
    return withVirtualTime(this.timeline, async () => {
      let working = true;
      const result = work();
      const stop = (): void => {
        working = false;
      };
      result.then(stop, stop);
      await this.#scheduler.runUntil(this.timeline.now() + withinMs, () => working);
      if (working) throw new Error(`It had not ended after ${withinMs / MINUTE} minutes.`);
      return result;
    });
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.timeline.after(ms, resolve));
  }

  /** The client of one command, at the URL of that role. */
  async connect(role: Role): Promise<Api> {
    const request = (url: URL, fields) => this.#callUrl(`api-${role}`, url, fields);
    const transport = { ...timingOf(this.timeline, this.#random), clock: this.timeline, request };
    return (await connectTo("https://pipeline.invalid", { FLEETROLL_TOKEN: "unused" }, transport)).api;
  }

  get deadLetters(): string[] {
    return Object.values(this.queues).flatMap(({ deadLetters }) => deadLetters);
  }

  /** Every invocation, and every request to DynamoDB, SQS and KMS, but for those of the viewers' function. */
  get requests(): number {
    const { "api-viewer": _viewer, ...usage } = this.lambda.usage;
    const ofFunctions = Object.values(usage).map(({ invocations, requests }) => invocations + requests);
    return [...ofFunctions, ...Object.values(this.queues).map(({ requests }) => requests)].reduce((a, b) => a + b);
  }

  /** The sweep's timer. */
  #everyMinute(): void {
    this.timeline.after(MINUTE, () => {
      this.queues.sweep.SendMessageBatch({ Entries: [{ MessageBody: encodeMessage({ type: "sweep" }) }] });
      this.#everyMinute();
    });
  }

  /** An order's key is random, and decides where its record is stored. So the seed chooses another for each. */
  #withSeededKey(headers: Record<string, string>): Record<string, string> {
    const key = headers["idempotency-key"];
    if (key === undefined) return headers;
    return { ...headers, "idempotency-key": once(this.#orderKeys, key, () => digestOf(this.#random.fraction(), 32)) };
  }

  async #callUrl(name: string, url: URL, { method, headers: given, body }) {
    const headers = this.#withSeededKey(given);
    await this.sleep(ASSUMED_MS.toTheUrl);
    const requestContext = { http: { method }, domainName: url.host, authorizer: { iam: { userArn: "operator" } } };
    const event = { version: "2.0", rawPath: url.pathname, rawQueryString: url.search.slice(1), headers, body };
    const result = await this.lambda.invoke(name, { ...event, requestContext });
    if (typeof result === "string") return { status: result === "throttled" ? 429 : 502, headers: {}, body: "{}" };
    return { status: result.statusCode, headers: result.headers, body: result.body };
  }

  #load(name: string, process: FunctionProcess) {
    const tally = (counts: Map<string, number>, key: string) => counts.set(key, (counts.get(key) ?? 0) + 1);
    const telemetry = {
      logger: { info() {}, error: (message: string) => tally(this.errors, `${name}: ${message}`) },
      begin() {},
      count: (metric: string) => tally(this.metrics, metric),
    };
    const context = this.#contextIn(process);
    if (name.startsWith("api-")) return urlFunction(telemetry, name.slice("api-".length), () => context);
    return queueFunction(
      { queue: context.queue, telemetry },
      name,
      () => context,
      async (state, message) => handle(state, message, name === "sweep" ? await loopFilter(state) : () => true),
    );
  }

  #contextIn(process: FunctionProcess): HandlerContext {
    const { timing } = process;
    const { clock, connect, web } = sandboxWorld(this.fleet);
    const sqs = {
      SendMessageBatch: (input) => this.queues[input.QueueUrl].SendMessageBatch(input),
      ChangeMessageVisibilityBatch: (input) => this.queues[input.QueueUrl].ChangeMessageVisibilityBatch(input),
    };
    const queues = Object.fromEntries(QUEUES.map((name) => [name, name]));
    const queue = sqsQueue(process.client(sqs), { queues, deadLetterQueues: {} }, timing);
    return {
      ...createState(dynamoStore(process.client(this.dynamo), "table", timing), queue, clock),
      web: { ...web, request: (url, request) => (this.onRequest ?? web.request)(url, request) },
      ...{ holder: "model", queues: QUEUE_NAMES, sleep: timing.sleep },
      newId: () => (this.#ids++).toString(36).padStart(26, "0"),
      vault: kmsVault(process.client(KMS), "key", clock),
      clients: new ClusterClientPool((credential) => overNetwork(connect(credential), timing.sleep)),
      onEvent: (event) => this.onEvent?.(event),
    };
  }
}

/** A silent cluster keeps its caller waiting until the call's deadline. */
function overNetwork(client: ClusterClient, sleep: (ms: number) => Promise<void>): ClusterClient {
  const delayed =
    (call) =>
    async (...args) => {
      await sleep(ASSUMED_MS.clusterCall);
      try {
        return await call(...args);
      } catch (error) {
        if (error instanceof ClusterError && error.reason === "Unreachable") await sleep(CALL_DEADLINE_MS);
        throw error;
      }
    };
  return { ...client, read: delayed(client.read), act: delayed(client.act) };
}
