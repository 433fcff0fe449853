import type { Command } from "commander";

export interface Registry {
  add(usage: string, summary: string, example: string, parent?: Command): Command;
  /** `work` loads the command's code only when it is run, so that help and `validate` start fast. */
  on(command: Command, work: (command: Command) => Promise<number>): void;
}

/** One that commander has made sure of. */
export function argument(command: Command, index: number): string {
  return command.args[index] ?? "";
}
