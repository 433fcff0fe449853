import type { Script } from "../distribution.ts";
import arm from "./arm.sh";
import common from "./common.sh";
import guard from "./guard.sh";
import health from "./health.sh";
import judge from "./on-node/judge.sh";
import putBack from "./on-node/put-back.sh";
import revert from "./on-node/revert.sh";
import start from "./on-node/start.sh";
import save from "./save.sh";
import service from "./service.sh";

// The parts of reverts that all distributions share.

/** These are left on the node, and run there under its own `sh`. */
export const ON_NODE = {
  put_back_script: [start, putBack],
  judge_script: [start, service, health, revert, judge],
} satisfies Record<string, Script>;

/** A shell function of that name, which prints the script. */
function printing(name: keyof typeof ON_NODE): string {
  return [`${name}() {`, "cat <<'END_OF_SCRIPT'", ...ON_NODE[name], "END_OF_SCRIPT", "}", ""].join("\n");
}

export const SAVING: Script = [printing("put_back_script"), save];
export const ARMING: Script = [printing("judge_script"), health, arm];
export const guardScript: Script = [common, guard];
