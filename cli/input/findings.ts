import { UserError } from "../../shared/errors.ts";
import {
  formatLimit,
  MAX_ALIASES,
  MAX_FILE_BYTES,
  MAX_FILE_RESOURCES,
  MAX_NESTING,
  MAX_RESOURCE_BYTES,
  MAX_YAML_COLLECTIONS,
  MAX_YAML_TOKENS,
} from "../../shared/model/limits.ts";
import { ErrorWithWarnings } from "../exit.ts";

export const MAX_PROBLEMS = 20;
const MAX_WARNINGS = 100;

/** A fault after which the rest of a file or document cannot be read. */
export class Unreadable extends Error {
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

/** Not `toLocaleString`: loading a locale takes longer than reading most files. */
function withCommas(amount: number): string {
  return String(amount).replaceAll(/\B(?=(\d{3})+$)/g, ",");
}

const LIMIT_MESSAGES = {
  fileSize: `is larger than the limit of ${formatLimit(MAX_FILE_BYTES)} for a file; split it`,
  tokens: `goes past the limit of ${withCommas(MAX_YAML_TOKENS)} YAML tokens (keys, values, punctuation, comments and line breaks) in a file; split it`,
  resources: `goes past the limit of ${withCommas(MAX_FILE_RESOURCES)} documents and List items in a file; split it`,
  collections: `goes past the limit of ${withCommas(MAX_YAML_COLLECTIONS)} maps and lists in a file; split it`,
  resourceSize: `this resource is larger than the limit of ${formatLimit(MAX_RESOURCE_BYTES)}; put large content in an image`,
  nesting: `goes past the limit of ${MAX_NESTING} levels of nesting; look for unclosed brackets`,
  aliases: `goes past the limit of ${withCommas(MAX_ALIASES)} YAML aliases in a file, counting those inside an alias`,
  aliasSize: `its aliases expand past the limit of ${formatLimit(MAX_FILE_BYTES)} for a file`,
};

/** Ends all reading at once, where other faults are collected. */
export class LimitExceeded extends Unreadable {
  constructor(limit: keyof typeof LIMIT_MESSAGES, line?: number) {
    super(LIMIT_MESSAGES[limit], line);
  }
}

/** Collects what is wrong with the input, so that one run shows all of it. A location is `file` or `file:line`. */
export class Findings {
  readonly #problems: string[] = [];
  readonly #warnings: string[] = [];
  #unlistedWarnings = 0;
  /** The warnings about what was not read, and is or may be a resource. */
  readonly leftOut: string[] = [];

  problem(location: string, message: string): void {
    this.#problems.push(`${location}: ${message}`);
    if (this.#problems.length >= MAX_PROBLEMS) this.fail(`Stopped after ${MAX_PROBLEMS} problems.`);
  }

  warn(location: string, message: string): void {
    if (this.#warnings.length < MAX_WARNINGS) this.#warnings.push(`${location}: ${message}`);
    else this.#unlistedWarnings++;
  }

  leaveOut(location: string, message: string): void {
    this.warn(location, message);
    this.leftOut.push(`${location}: ${message}`);
  }

  /** Records an `Unreadable` as a problem, and rethrows any other error. */
  addError(file: string, error: unknown): void {
    if (!(error instanceof Unreadable)) throw error;
    const location = error.line === undefined ? file : `${file}:${error.line}`;
    if (error instanceof LimitExceeded) {
      throw new UserError([...this.#problems, `${location}: ${error.message}`].join("\n"), "too-large");
    }
    this.problem(location, error.message);
  }

  /** Throws if there is a problem, and otherwise returns the warnings. */
  finish(): string[] {
    if (this.#problems.length > 0) this.fail();
    if (this.#unlistedWarnings === 0) return this.#warnings;
    return [...this.#warnings, `and ${this.#unlistedWarnings} more warnings`];
  }

  /** The error carries the warnings too, since a misspelt field is often why another is missing. */
  fail(...lastLines: string[]): never {
    throw new ErrorWithWarnings([...this.#problems, ...lastLines].join("\n"), this.#warnings.slice(0, MAX_PROBLEMS));
  }
}
