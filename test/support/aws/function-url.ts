import { createHash, createHmac, randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { buffer } from "node:stream/consumers";
import type { APIGatewayProxyStructuredResultV2 } from "aws-lambda";
import { listen } from "../loopback.ts";
import type { LambdaFunction } from "./lambda-function.ts";
import { ACCOUNT, REGION } from "./template.ts";

export interface Caller {
  arn: string;
  accessKeyId: string;
  secretAccessKey: string;
}

const AUTHORIZATION = /^AWS4-HMAC-SHA256 Credential=(\w+)\/(\d{8})\/[^,]+, ?SignedHeaders=([^,]+), ?Signature=(\w+)$/;

const sha256 = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");
const hmac = (key: string | Buffer, data: string): Buffer => createHmac("sha256", key).update(data).digest();
const escaped = (text: string): string =>
  encodeURIComponent(text).replaceAll(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

/** Signature version 4, worked out anew from the bytes that arrived, and without the library that signed them. */
function signerOf({ method, headers }: IncomingMessage, url: URL, body: Buffer, callers: Caller[]): Caller | undefined {
  const [, key, day = "", signed = "", signature] = AUTHORIZATION.exec(headers.authorization ?? "") ?? [];
  const caller = callers.find(({ accessKeyId }) => accessKeyId === key);
  if (!caller || !signed.split(";").includes("host")) return undefined;
  const query = [...url.searchParams].map((pair) => pair.map(escaped).join("\0")).sort();
  const canonical = [
    method,
    url.pathname.split("/").map(escaped).join("/"),
    query.join("&").replaceAll("\0", "="),
    ...signed.split(";").map((name) => `${name}:${String(headers[name]).replaceAll(/ +/g, " ")}`),
    "",
    signed,
    sha256(body),
  ];
  const scope = [day, REGION, "lambda", "aws4_request"];
  const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope.join("/"), sha256(canonical.join("\n"))].join("\n");
  const expected = [...scope, text].reduce<string | Buffer>(hmac, `AWS4${caller.secretAccessKey}`);
  return expected.toString("hex") === signature ? caller : undefined;
}

function eventOf({ method, headers }: IncomingMessage, url: URL, body: Buffer, caller?: Caller): object {
  const isText = /^text\/|json/.test(headers["content-type"] ?? "");
  const query = [...url.searchParams.keys()].map((name) => [name, url.searchParams.getAll(name).join(",")]);
  return {
    version: "2.0",
    routeKey: "$default",
    rawPath: url.pathname,
    rawQueryString: url.search.slice(1),
    headers,
    ...(query.length > 0 && { queryStringParameters: Object.fromEntries(query) }),
    requestContext: {
      accountId: ACCOUNT,
      authorizer: caller && { iam: { accessKey: caller.accessKeyId, accountId: ACCOUNT, userArn: caller.arn } },
      domainName: headers.host,
      http: { method, path: url.pathname, protocol: "HTTP/1.1", sourceIp: "127.0.0.1" },
      requestId: randomUUID(),
      routeKey: "$default",
      stage: "$default",
      timeEpoch: Date.now(),
    },
    ...(body.length > 0 && { body: body.toString(isText ? "utf8" : "base64") }),
    isBase64Encoded: body.length > 0 && !isText,
  };
}

/** A function URL on loopback. Every one of `callers` counts as having been granted it; without them it is open. */
export async function serveFunctionUrl(
  target: LambdaFunction,
  callers?: Caller[],
): Promise<{ url: string; server: Server }> {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url ?? "/", "http://127.0.0.1");
    const body = await buffer(request);
    const caller = callers && signerOf(request, url, body, callers);
    if (callers && !caller)
      return response.writeHead(403, { "content-type": "application/json" }).end('{"Message":"Forbidden"}');
    const outcome = await target.invoke<APIGatewayProxyStructuredResultV2>(eventOf(request, url, body, caller));
    if (!outcome) return response.writeHead(502).end("Internal Server Error");
    const { statusCode = 200, headers, body: reply = "", isBase64Encoded } = outcome.result;
    return response.writeHead(statusCode, headers).end(Buffer.from(reply, isBase64Encoded ? "base64" : "utf8"));
  });
  return { url: `http://127.0.0.1:${await listen(server)}/`, server };
}
