import { UserError } from "../../shared/errors.ts";

const MAX_PROBLEMS = 20;
const MAX_WARNINGS = 100;

/** A fault after which the rest of a file or document cannot be read. */
export class Unreadable extends Error {
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

/** Input past a limit, which ends all reading at once. */
export class PastLimit extends Unreadable {}

/** Gathers what is wrong with the input, so that one run shows all of it. A place is `file` or `file:line`. */
export class Findings {
  private readonly problems: string[] = [];
  private readonly warnings: string[] = [];
  private unlistedWarnings = 0;

  problem(place: string, message: string): void {
    this.problems.push(`${place}: ${message}`);
    if (this.problems.length >= MAX_PROBLEMS) this.fail(`Stopped after ${MAX_PROBLEMS} problems.`);
  }

  warn(place: string, message: string): void {
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(`${place}: ${message}`);
    else this.unlistedWarnings++;
  }

  /** Records an `Unreadable`, and throws anything else again. */
  caught(file: string, error: unknown): void {
    if (!(error instanceof Unreadable)) throw error;
    const place = error.line === undefined ? file : `${file}:${error.line}`;
    if (error instanceof PastLimit) {
      throw new UserError([...this.problems, `${place}: ${error.message}`].join("\n"), "too-large");
    }
    this.problem(place, error.message);
  }

  /** The warnings, unless there is a problem to throw. */
  conclude(): string[] {
    if (this.problems.length > 0) this.fail();
    return this.unlistedWarnings > 0 ? [...this.warnings, `and ${this.unlistedWarnings} more warnings`] : this.warnings;
  }

  /** The warnings come along, since a misspelt field is often why another is missing. */
  fail(...lastWords: string[]): never {
    const warnings = this.warnings.slice(0, MAX_PROBLEMS).map((warning) => `warning: ${warning}`);
    throw new UserError([...this.problems, ...lastWords, ...warnings].join("\n"));
  }
}
