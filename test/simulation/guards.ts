import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Plugin } from "esbuild";
import type { PromiseName } from "./checker/contract.ts";

/** Replaces a text that occurs exactly once in a file, whose path starts from shared/rules. */
type Cut = [file: string, text: string, replacement: string];

export interface Guard {
  promise: PromiseName;
  name: string;
  /** Several, where the product asks the same thing in several places. */
  cuts: Cut[];
  /** What the checker must then say. */
  harm: RegExp;
  /** Where the search begins, which saves time for as long as this seed still shows the harm. */
  seed: number;
}

export const GUARDS: Guard[] = [
  {
    promise: "Budget",
    name: "counting the nodes in progress",
    cuts: [["cluster/start-nodes.ts", "plan.spec.concurrency) - active.length", "plan.spec.concurrency)"]],
    harm: /nodes in progress .* allows/,
    seed: 13,
  },
  {
    promise: "Budget",
    name: "counting a stage's slots",
    cuts: [["rollout/assess.ts", "stage.budgets.concurrency - sum(", "100 - sum("]],
    harm: /the stage \S+ allows/,
    seed: 1,
  },
  {
    promise: "Budget",
    name: "waiting for a node's live Job",
    cuts: [["node/launch-job.ts", "if (live !== undefined) {", "if (false) {"]],
    harm: /was live|at once/,
    seed: 7,
  },
  {
    promise: "Budget",
    name: "finishing one Plan before the next",
    cuts: [["cluster/start-nodes.ts", " || active.some((task) => !inOneWave(task, head))", ""]],
    harm: /was in progress for/,
    seed: 5,
  },
  {
    promise: "Quorum",
    name: "counting etcd's members",
    cuts: [["roles.ts", "down(etcd) <= quorumAllows(etcd.length) && ", ""]],
    harm: /etcd members were down/,
    seed: 12,
  },
  {
    promise: "Quorum",
    name: "waiting for a server that is down",
    cuts: [["node/hazards.ts", "...servers.filter(({ ready }) => !ready).map(notReady), ", ""]],
    harm: /was taken down while/,
    seed: 93,
  },
  {
    promise: "Skew",
    name: "passing over a newer node",
    cuts: [
      ["planning/need.ts", 'if (reported === "newer") {', "if (false) {"],
      ["node/clearance.ts", '!== "older"', '=== "same"'],
    ],
    harm: /downgrade/,
    seed: 9,
  },
  {
    promise: "Skew",
    name: "going one minor at a time",
    cuts: [["node/hazards.ts", "wanted.minor - actual.minor :", "Math.min(1, wanted.minor - actual.minor) :"]],
    harm: /skip a minor/,
    seed: 34,
  },
  {
    promise: "Skew",
    name: "keeping workers behind the API servers",
    cuts: [
      ["node/hazards.ts", "const visible = servers.filter(runsApiServer);", "const visible = servers; return [];"],
    ],
    harm: /ahead of/,
    seed: 8,
  },
  {
    promise: "Once",
    name: "reading a finished node's label",
    cuts: [
      [
        "planning/need.ts",
        "node.labels[label] === hash && stillCounts(node, goal)",
        "plan.recipe && node.labels[label] === hash",
      ],
    ],
    harm: /began it again/,
    seed: 1,
  },
  {
    promise: "Once",
    name: "reading a finished node's version",
    cuts: [
      ["planning/need.ts", '{ kind: unfinished ? "verify" : "done" }', '{ kind: "upgrade" }'],
      ["node/clearance.ts", '!== "older"', '=== "newer"'],
    ],
    harm: /already ran/,
    seed: 9,
  },
  {
    promise: "Verified",
    name: "waiting for Ready and a heartbeat",
    cuts: [
      ["node/verify.ts", "if (!node.ready) return", "if (false) return"],
      ["node/verify.ts", "if (!renewed) return", "if (false) return"],
    ],
    harm: /it was NotReady/,
    seed: 275,
  },
  {
    promise: "Verified",
    name: "waiting for a heartbeat",
    cuts: [["node/verify.ts", "if (!renewed) return", "if (false) return"]],
    harm: /renewed its Lease/,
    seed: 5,
  },
  {
    promise: "Verified",
    name: "comparing the version",
    cuts: [["node/verify.ts", 'standing(shown, task.version) !== "same"', "false"]],
    harm: /it showed/,
    seed: 106,
  },
  {
    promise: "Verified",
    name: "waiting out postCompleteDelay",
    cuts: [["node/verify.ts", "if (run.settleMs === 0) return now;", "return now;"]],
    harm: /postCompleteDelay/,
    seed: 23,
  },
  {
    promise: "Cordons",
    name: "asking whose cordon it is",
    cuts: [["node/patches.ts", "if (!cordonIsOurs(node)) return {", "if (!node.unschedulable) return {"]],
    harm: /Somebody else's cordon/,
    seed: 18,
  },
  {
    promise: "Cordons",
    name: "lifting its own cordon",
    cuts: [
      ["node/patches.ts", "{ unschedulable: false, annotations: { [CORDON_MARK]: null } }", "{ annotations: {} }"],
    ],
    harm: /cordon still on/,
    seed: 5,
  },
  {
    promise: "Calendar",
    name: "heeding a window",
    cuts: [["cluster/gate.ts", "if (state.open) return", 'if (state.open || state.reason === "OutsideWindow") return']],
    harm: /outside its window/,
    seed: 13,
  },
  {
    promise: "Calendar",
    name: "heeding a freeze",
    cuts: [["cluster/gate.ts", "if (state.open) return", 'if (state.open || state.reason === "Frozen") return']],
    harm: /in a freeze/,
    seed: 16,
  },
  {
    promise: "Calendar",
    name: "heeding a pause",
    cuts: [["cluster/gate.ts", "if (wait) {", 'if (wait && wait.reason !== "Paused") {']],
    harm: /while paused/,
    seed: 60,
  },
  {
    promise: "Calendar",
    name: "waiting, in a pause, for what may still be sent",
    cuts: [["../../functions/api/steer/in-flight.ts", "if (!sleep) return;", "return;"]],
    harm: /after \w+ had returned/,
    seed: 133,
  },
  {
    promise: "NeverSilent",
    name: "failing where no node is selected",
    cuts: [
      [
        "planning/verdict.ts",
        '{ standing: "unmatched", why: { reason: "NoNodesSelected", message } }',
        '{ standing: "succeeded" }',
      ],
    ],
    harm: /select no node/,
    seed: 10,
  },
  {
    promise: "NeverSilent",
    name: "giving the true reason",
    cuts: [
      [
        "cluster/start-nodes.ts",
        "return blocked(work, first.why);",
        'return blocked(work, { ...first.why, reason: "Unreachable" });',
      ],
      ["planning/verdict.ts", "...aside.why,", '...aside.why, reason: "Unreachable",'],
    ],
    harm: /as Unreachable, which is not true/,
    seed: 119,
  },
  {
    promise: "Unharmed",
    name: "waiting for a node's workloads",
    cuts: [
      ["node/verify.ts", "return move ?? finish(turn, task);", "return finish(turn, task);"],
      ["cluster/start-nodes.ts", 'yield* recentNodesUnhealthy(work, "all")', "undefined"],
    ],
    harm: /began though \S+ had not come back/,
    seed: 73,
  },
  {
    promise: "Unharmed",
    name: "looking at the nodes after the last one",
    cuts: [["cluster/after-last-node.ts", "(yield* unlessNodesAreWell(work)) ?? ", ""]],
    harm: /counted as done, though \S+ (was NotReady|had flapped)/,
    seed: 433,
  },
  {
    promise: "Unharmed",
    name: "evicting replicas one at a time",
    cuts: [["health/evictions.ts", "if (!settings || staying.length === 0)", "if (true)"]],
    harm: /last Ready replica/,
    seed: 5,
  },
  {
    promise: "Unharmed",
    name: "remembering a node that flaps",
    cuts: [["health/flapping.ts", "?.stableForMs ?? 0;", "? 0 : 0;"]],
    harm: /had flapped/,
    seed: 5,
  },
  {
    promise: "Unharmed",
    name: "leaving out what was broken before",
    cuts: [
      ["health/baseline.ts", "return isServing(pod) && !ofJob", "return !ofJob"],
      ["health/baseline.ts", "if (now - at > LOOK_BACK_MS) return true;", "return true;"],
    ],
    harm: /WorkloadUnhealthy, (which is not true|with no fault)/,
    seed: 9,
  },
  {
    promise: "Evidence",
    name: "holding the stage after one that verified nothing",
    cuts: [["rollout/evidence.ts", "return !stage.optional &&", "return false &&"]],
    harm: /opened with .* no cluster of canary had/,
    seed: 31,
  },
  {
    promise: "Evidence",
    name: "checking the canaries again as a stage opens",
    cuts: [["rollout/opening.ts", "if (!before) return", "if (true) return"]],
    harm: /opened with .*(NotReady|flapped|did not answer)/,
    seed: 26,
  },
  {
    promise: "Evidence",
    name: "failing a node that vanishes",
    cuts: [["node/node-gone.ts", "if (excused || ", "if (true || "]],
    harm: /had vanished/,
    seed: 154,
  },
];

/** Takes the guard out of the bundle, and fails the build if the source no longer reads as the guard expects. */
export function without({ name, cuts }: Guard): Plugin {
  const pathOf = (file: string): string => join(import.meta.dirname, "../../shared/engine", file);
  return {
    name: "without-guard",
    setup(build) {
      const left = new Set(cuts);
      build.onLoad({ filter: /[\\/](rules|agent|steer)[\\/]/ }, async ({ path }) => {
        const own = cuts.filter(([file]) => pathOf(file) === path);
        if (own.length === 0) return undefined;
        let contents = await readFile(path, "utf8");
        for (const cut of own) {
          const parts = contents.split(cut[1]);
          if (parts.length === 2) left.delete(cut);
          contents = parts.join(cut[2]);
        }
        return { contents, loader: "ts" };
      });
      build.onEnd(() => ({
        errors: [...left].map(([file, text]) => ({
          text: `The guard "${name}" has moved: ${file} does not have \`${text}\` exactly once. Update guards.ts.`,
        })),
      }));
    },
  };
}
