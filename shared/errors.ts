export type UserErrorCode = "invalid" | "not-found" | "conflict" | "too-large" | "unavailable";

/** An error that the user can fix. Its message says how, holds no credential, and is shown without a stack trace. */
export class UserError extends Error {
  readonly code: UserErrorCode;

  constructor(message: string, code: UserErrorCode = "invalid") {
    super(message);
    this.code = code;
  }
}

export type AccessReason = "Unreachable" | "Unauthorized" | "Forbidden";

/** A cluster gave no usable answer. After an action, nobody knows whether that action took effect. */
export class ClusterError extends Error {
  readonly reason: AccessReason;

  constructor(reason: AccessReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` that Node.js and native modules put on an error, such as `ENOENT`, or else "". */
export function errorCode(error: unknown): string {
  return error instanceof Object && "code" in error && typeof error.code === "string" ? error.code : "";
}

/** A problem with one of the given resources. The caller, who read the files, adds the file and line. */
export interface ResourceProblem {
  kind: string;
  name: string;
  path: (string | number)[];
  message: string;
}

export class InvalidResources extends UserError {
  readonly problems: ResourceProblem[];

  constructor(problems: ResourceProblem[]) {
    super(problems.map(({ kind, name, message }) => `${kind} ${name} ${message}`).join("\n"));
    this.problems = problems;
  }
}
