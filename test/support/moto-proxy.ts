import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { listen } from "./loopback.ts";

export interface AwsCall {
  /** As it was signed: `dynamodb`, `sqs`, `kms`, `cloudformation`. */
  service: string;
  operation: string;
  /** The JSON, or the fields of a form. */
  // biome-ignore lint/suspicious/noExplicitAny: tests read any field of any request
  body: any;
  accessKeyId: string;
}

export interface AwsReply {
  status: number;
  /** Parsed if it is JSON. */
  // biome-ignore lint/suspicious/noExplicitAny: tests alter any field of any reply
  body: any;
  headers?: IncomingHttpHeaders;
}

type Verdict = AwsReply | "drop" | undefined;

/** Gives a reply, "drop" to cut the connection, or nothing to let the call pass. `forward` asks moto, with any body. */
export type Interceptor = (call: AwsCall, forward: (body?: unknown) => Promise<AwsReply>) => Verdict | Promise<Verdict>;

export interface MotoProxy {
  endpoint: string;
  calls: AwsCall[];
  /** Until the returned function is called. The latest is asked first. */
  intercept(interceptor: Interceptor): () => void;
  stop(): Promise<void>;
}

export function awsError(type: string, fields: object = {}, status = 400): AwsReply {
  return { status, body: { __type: type, message: type, ...fields } };
}

function isJson(headers: IncomingHttpHeaders): boolean {
  return /json/.test(headers["content-type"] ?? "");
}

function callOf({ headers }: IncomingMessage, raw: Buffer): AwsCall {
  const [, accessKeyId = "", service = ""] =
    /Credential=([^/]+)\/\d+\/[^/]+\/([^/]+)/.exec(headers.authorization ?? "") ?? [];
  const text = raw.toString();
  const body = isJson(headers) ? JSON.parse(text || "{}") : Object.fromEntries(new URLSearchParams(text));
  const operation = headers["x-amz-target"]?.toString().split(".").at(-1) ?? body.Action ?? "";
  return { service, operation, body, accessKeyId };
}

async function ask(port: number, { method, url, headers }: IncomingMessage, body: Buffer): Promise<AwsReply> {
  const { "transfer-encoding": _, expect: __, ...kept } = headers;
  const own = { ...kept, "content-length": body.length, connection: "close" };
  const sent = request({ host: "127.0.0.1", port, method, path: url, headers: own, agent: false }).end(body);
  const [reply] = (await once(sent, "response")) as [IncomingMessage];
  const raw = await buffer(reply);
  const json = isJson(headers) && raw.toString("utf8", 0, 1) === "{";
  const passed = Object.entries(reply.headers).filter(([name]) => /^(content-type|etag|x-amzn-(?!crc))/.test(name));
  return {
    status: reply.statusCode ?? 500,
    body: json ? JSON.parse(raw.toString()) : raw,
    headers: Object.fromEntries(passed),
  };
}

/**
 * Stands before moto, and makes up for three things in which it differs from AWS: its conditional writes are atomic
 * only if it gets one request at a time, it ignores a transaction's token, and it does not answer a Decrypt that
 * names another key with IncorrectKeyException: 5.1 ignores the key, and 5.2 denies access.
 */
export async function startMotoProxy(motoPort: number): Promise<MotoProxy> {
  const calls: AwsCall[] = [];
  const interceptors = new Set<Interceptor>();
  const appliedTokens = new Set<string>();
  let turn: Promise<unknown> = Promise.resolve();

  async function emulate(
    incoming: IncomingMessage,
    raw: Buffer,
    { operation }: AwsCall,
    body: AwsCall["body"],
  ): Promise<AwsReply> {
    const token = operation === "TransactWriteItems" ? body.ClientRequestToken : undefined;
    if (appliedTokens.has(token)) return { status: 200, body: {} };
    const named = operation === "Decrypt" && body.KeyId && !body.KeyId.includes("alias/");
    const sent = {
      ...body,
      // A long poll would hold up every other request.
      ...(operation === "ReceiveMessage" && { WaitTimeSeconds: 0 }),
      ...(named && { KeyId: undefined }),
    };
    const reply = await ask(motoPort, incoming, isJson(incoming.headers) ? Buffer.from(JSON.stringify(sent)) : raw);
    if (reply.status !== 200) return reply;
    if (token) appliedTokens.add(token);
    return named && !reply.body.KeyId.endsWith(body.KeyId) ? awsError("IncorrectKeyException") : reply;
  }

  async function answer(incoming: IncomingMessage): Promise<AwsReply | "drop"> {
    const raw = await buffer(incoming);
    const call = callOf(incoming, raw);
    calls.push(call);
    const forward = (body = call.body): Promise<AwsReply> => {
      const reply = turn.then(() => emulate(incoming, raw, call, body));
      turn = reply.catch(() => {});
      return reply;
    };
    for (const interceptor of [...interceptors].reverse()) {
      const verdict = await interceptor(call, forward);
      if (verdict) return verdict;
    }
    return forward();
  }

  const server = createServer({ keepAliveTimeout: 0 }, async (incoming, response) => {
    const reply = await answer(incoming).catch((error) => awsError("ProxyFault", { message: String(error) }, 502));
    if (reply === "drop") return void response.destroy();
    response.writeHead(reply.status, { "content-type": "application/x-amz-json-1.0", ...reply.headers });
    response.end(Buffer.isBuffer(reply.body) ? reply.body : JSON.stringify(reply.body));
  });

  return {
    endpoint: `http://127.0.0.1:${await listen(server)}`,
    calls,
    intercept(interceptor) {
      interceptors.add(interceptor);
      return () => void interceptors.delete(interceptor);
    },
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
