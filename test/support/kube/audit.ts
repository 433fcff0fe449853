import { readFileSync, statSync } from "node:fs";

export const HARNESS_USER = "test-harness";

export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitManagedFields: true,
  rules: [{ level: "None", users: [HARNESS_USER, "system:apiserver"] }, { level: "Request" }],
};

export interface AuditedRequest {
  user: string;
  /** get, list, watch, create, update, patch or delete. */
  verb: string;
  /** Such as `nodes` or `pods/eviction`; empty for a path like /version. */
  resource: string;
  namespace?: string;
  name?: string;
  uri: string;
  dryRun: boolean;
  /** These two are missing until the API server has answered. */
  status?: number;
  body?: unknown;
  /** RBAC said no. Admission answers 403 too. */
  denied?: true;
}

const READS = ["get", "list", "watch"];

/** What the product asked of the API server, in order of arrival, since the last `mark()` or reset. */
export class Audit {
  readonly #file: string;
  #offset = 0;

  constructor(file: string) {
    this.#file = file;
  }

  mark(): void {
    this.#offset = statSync(this.#file).size;
  }

  requests(): AuditedRequest[] {
    const byId = new Map<string, AuditedRequest>();
    const log = readFileSync(this.#file);
    const start = this.#offset && log.lastIndexOf("\n", this.#offset - 1) + 1;
    for (const line of log.subarray(start).toString().split("\n").slice(0, -1)) {
      const {
        auditID,
        stage,
        user,
        verb,
        objectRef = {},
        requestURI,
        responseStatus,
        requestObject,
        annotations = {},
      } = JSON.parse(line);
      if (stage !== "RequestReceived" && !byId.has(auditID)) continue;
      byId.set(auditID, {
        user: user.username,
        verb,
        resource: [objectRef.resource, objectRef.subresource].filter(Boolean).join("/"),
        namespace: objectRef.namespace,
        name: objectRef.name,
        uri: requestURI,
        dryRun: /[?&]dryRun=All/.test(requestURI),
        status: responseStatus?.code,
        body: requestObject,
        ...(annotations["authorization.k8s.io/decision"] === "forbid" && { denied: true }),
      });
    }
    return [...byId.values()];
  }

  /** The requests that could have changed something, whether or not they did. Dry runs are not among them. */
  writes(): AuditedRequest[] {
    return this.requests().filter(({ verb, dryRun }) => !READS.includes(verb) && !dryRun);
  }
}
