#!/usr/bin/env node
import { messageOf, UserError } from "../shared/model/errors.ts";
import { EXIT } from "./exit-codes.ts";
import { say } from "./output/messages.ts";
import { programOf } from "./program.ts";

function report(error: unknown): void {
  if (error instanceof UserError) say(...error.message.split("\n").map((line) => `error: ${line}`));
  else if (process.env.FLEETROLL_DEBUG && error instanceof Error) say(error.stack ?? error.message);
  else say(`error: ${messageOf(error)}`, "This is a fault in fleetroll. FLEETROLL_DEBUG=1 shows where it happened.");
}

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write("", resolve));
}

// A reader that has seen enough, such as `head`, must not cut a rollout short.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

let code: number = EXIT.done;
try {
  await programOf((result) => {
    code = result;
  }).parseAsync();
} catch (error) {
  report(error);
  code = EXIT.badInput;
}
// A call to a cluster that does not answer may still be open, and is not waited for.
await Promise.all([flushed(process.stdout), flushed(process.stderr)]);
process.exit(code);
