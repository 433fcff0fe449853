import { STATUS_CODES } from "node:http";
import * as z from "zod";
import { ClusterError } from "../errors.ts";
import { parseJson } from "../http/body.ts";
import type { Refusal } from "../model/observations.ts";

export const MAX_REPLY_BYTES = 64 * 2 ** 20;
const MAX_MESSAGE_LENGTH = 2000;

export interface ApiReply {
  server: string;
  /** Such as `GET /api/v1/nodes`, for messages. */
  request: string;
  status: number;
  body: string;
  /** From the Status object in the body. A proxy's or a load balancer's error page has none. */
  failure?: Failure;
}

export interface Failure {
  message: string;
  causes: { reason: string; message: string; field: string }[];
}

const lenientString = z.string().catch("");
const statusSchema = z.object({
  kind: z.literal("Status"),
  message: lenientString,
  details: z
    .object({ causes: z.array(z.object({ reason: lenientString, message: lenientString, field: lenientString })) })
    .catch({ causes: [] }),
});

/** Masks `secret`, the request's credential, in case the server echoes it. */
export function parseFailure(body: string, secret: string | undefined): Failure | undefined {
  const status = statusSchema.safeParse(parseJson(body)).data;
  if (!status) return undefined;
  const clean = (text: string): string => (secret ? text.replaceAll(secret, "***") : text).slice(0, MAX_MESSAGE_LENGTH);
  return {
    message: clean(status.message),
    causes: status.details.causes.map((cause) => ({ ...cause, message: clean(cause.message) })),
  };
}

export function succeeded(reply: ApiReply): boolean {
  return reply.status >= 200 && reply.status < 300;
}

/** Only Kubernetes can say that an object is gone. A 404 from something in front of it proves nothing. */
export function isNotFound(reply: ApiReply): boolean {
  return reply.status === 404 && reply.failure !== undefined;
}

/** Refused by a disruption budget or an admission webhook. Retrying at once is useless, even after a 429 or 500. */
export function isDenial({ failure }: ApiReply): boolean {
  if (!failure) return false;
  if (failure.causes.some((cause) => cause.reason === "DisruptionBudget")) return true;
  // An admission webhook that is down: nothing was written, and the API server itself is well.
  if (/failed calling (admission )?webhook "/.test(failure.message)) return true;
  return /admission webhook ".*" denied the request|pod's disruption budget|more than one PodDisruptionBudget/.test(
    failure.message,
  );
}

/** The permission that RBAC found missing, such as `patch nodes`. */
export function missingPermission({ status, failure }: ApiReply): string | undefined {
  const found = /cannot (\w+) resource "([^"]+)" in API group "([^"]*)"/.exec(failure?.message ?? "");
  return status === 403 && found ? `${found[1]} ${found[2]}${found[3] && `.${found[3]}`}` : undefined;
}

export function refusalOf(reply: ApiReply): Refusal {
  const { message = "", causes = [] } = reply.failure ?? {};
  const more = causes.map((cause) => cause.message).filter((cause) => !message.includes(cause));
  const full = [message, ...more].join(" ").trim().slice(0, MAX_MESSAGE_LENGTH);
  return { status: reply.status, message: full || (STATUS_CODES[reply.status] ?? "No reason was given") };
}

/** The body of a successful reply. Any other reply throws a `ClusterError`. */
export function parseReply<T>(reply: ApiReply, schema: z.ZodType<T>): T {
  if (!succeeded(reply)) throw errorOf(reply);
  const parsed = schema.safeParse(parseJson(reply.body));
  if (parsed.success) return parsed.data;
  const message = `${reply.server} answered ${reply.request} with something other than the Kubernetes object asked for.`;
  throw new ClusterError("Unreachable", `${message} Check the server's address and its path.`);
}

export function errorOf(reply: ApiReply): ClusterError {
  const { server, request, status } = reply;
  const reason = refusalOf(reply).message.replace(/\.$/, "");
  if (status === 403) {
    const permission = missingPermission(reply);
    const remedy = permission ? `Grant the permission to ${permission}.` : "Use credentials that may do this.";
    return new ClusterError("Forbidden", `${server} forbids ${request}: ${reason}. ${remedy}`);
  }
  const remedy =
    status === 429 || status >= 500
      ? "If this lasts, check the health of the API server."
      : "Check the server's address and its path.";
  return new ClusterError("Unreachable", `${server} answered ${request} with ${status}: ${reason}. ${remedy}`);
}
