#!/usr/bin/env node
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, UserError } from "../shared/errors.ts";
import { awaitUnfinishedWork, ErrorWithWarnings, EXIT, TimedOut } from "./exit.ts";
import { say, warn } from "./output/print.ts";
import { createProgram, withoutHelpForTypo } from "./program.ts";

function report(error: unknown): void {
  if (error instanceof UserError) {
    say(...error.message.split("\n").map((line) => `error: ${line}`));
    if (error instanceof ErrorWithWarnings) warn(...error.warnings);
  } else if (process.env.FLEETROLL_DEBUG && error instanceof Error) say(error.stack ?? error.message);
  else say(`error: ${messageOf(error)}`, "This is a bug in fleetroll. FLEETROLL_DEBUG=1 shows where it happened.");
}

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write("", resolve));
}

// A reader that closes the pipe, such as `head`, must not stop a rollout.
let lostOutput: NodeJS.ErrnoException | undefined;
process.stderr.on("error", () => {});
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") lostOutput = error;
});

try {
  const program = createProgram();
  await program.parseAsync(withoutHelpForTypo(program, process.argv.slice(2)), { from: "user" });
} catch (error) {
  report(error);
  process.exitCode = error instanceof TimedOut ? EXIT.timedOut : EXIT.badInput;
}
await awaitUnfinishedWork();
await flushed(process.stdout);
await nextTurn();
if (lostOutput) say(`error: The output could not be written (${lostOutput.code}).`);
await flushed(process.stderr);
// A call to a cluster that does not answer may still be open, and is not waited for.
process.exit(process.exitCode || (lostOutput ? EXIT.badInput : EXIT.done));
