import { CLI_FILE } from "../test/support/cli.ts";
import { writePlan } from "./inputs.ts";
import { median, timeNode } from "./measure.ts";

const ROUNDS = 21;

/** Median seconds. The three alternate, so that a busy moment slows them all. */
export async function measureStartUp(): Promise<{ node: number; help: number; validate: number }> {
  const plan = writePlan(1);
  const [node, help, validate]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    node.push(await timeNode(["-e", "0"]));
    help.push(await timeNode([CLI_FILE, "--help"]));
    validate.push(await timeNode([CLI_FILE, "validate", "-f", plan]));
  }
  return { node: median(node), help: median(help), validate: median(validate) };
}
