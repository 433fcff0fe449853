import type { Script } from "../../sandbox/cluster.ts";
import { EXIT } from "../../shared/engine/jobs/node-scripts.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import type { Guard } from "./guards.ts";
import type { Controls } from "./scripted.ts";

// The safeguards of reverts and rollbacks. Few seeds would need them, so each comes with a script.

export interface ScriptedGuard extends Pick<Guard, "promise" | "name" | "sabotage" | "harm"> {
  /** What the cluster's server `s1` and its worker `w1` run at first. Default: `PATCH_BEHIND`. */
  from?: string;
  script(controls: Controls): Promise<unknown>;
}

export const PATCH_BEHIND = "v1.33.1+rke2r1";
const MINOR_BEHIND = "v1.32.5+rke2r1";

function upgrade(spec: object): object {
  return { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "up" }, spec: { clusters: {}, ...spec } };
}

function recipe(kubernetes: object = {}, spec: object = {}): object {
  return upgrade({ kubernetes: { version: "v1.33.3", snapshot: false, ...kubernetes }, ...spec });
}

/** Runs the Upgrade to its end, with that script for the worker's Job. */
function release(onWorker?: Script, document = recipe({ revert: { after: "1m" } })): ScriptedGuard["script"] {
  return (t) => {
    if (onWorker) t.clusters[0].script({ node: "w1", ...onWorker });
    t.apply(document);
    return t.runUntilEnded("up");
  };
}

function rollBack(scope: object): ScriptedGuard["script"] {
  return async (t) => {
    await release()(t);
    void t.user.run({ kind: "rollback", upgrade: "up", ...scope });
    await t.runFor(3 * MINUTE);
  };
}

function replacingIn<T>(value: T, from: RegExp, to: string): T {
  return JSON.parse(JSON.stringify(value).replace(from, to));
}

function inJobs(step: string, from: RegExp, to: string): Sabotage {
  const matches = (action): boolean => action.job?.spec.template.spec.containers[0].name === step;
  return { action: (action) => (matches(action) ? replacingIn(action, from, to) : action) };
}

function timers(seconds: number): Sabotage {
  return inJobs("prepare", /(?<="REVERT_AFTER","value":")\d+/, String(seconds));
}

function prepareExits(exitCode: number): Sabotage {
  const falsified = (pod) => (pod.job.startsWith("prepare") && pod.exitCode === 0 ? { ...pod, exitCode } : pod);
  return { answers: { jobs: ({ jobs, pods }) => ({ jobs, pods: pods.map(falsified) }) } };
}

function whileVerifying(change: Partial<NodeView>): Sabotage {
  const verifying = ({ annotations }: NodeView): boolean => /"step":"verify"/.test(annotations["fleetroll/step"] ?? "");
  return { node: (node) => (verifying(node) ? { ...node, ...change } : node) };
}

export const SCRIPTED_GUARDS: ScriptedGuard[] = [
  {
    promise: "Skew",
    name: "arming a server only within its minor",
    from: MINOR_BEHIND,
    script: release(),
    sabotage: timers(60),
    harm: /s1 got a revert timer .* none is due/,
  },
  {
    promise: "Unharmed",
    name: "arming a node before its upgrade",
    script: release(),
    sabotage: timers(0),
    harm: /no revert timer armed/,
  },
  {
    promise: "Evidence",
    name: "failing a node that has reverted",
    script: release({ crashes: {} }),
    sabotage: whileVerifying({ kubeletVersion: "v1.33.3+rke2r1" }),
    harm: /counted as done, though w1 had reverted/,
  },
  {
    promise: "Evidence",
    name: "believing a node that denies a revert",
    script: release(
      { keepVersion: true, reboot: { forMs: 20 * SECOND } },
      recipe({}, { strategy: { verifyTimeout: "1m" } }),
    ),
    sabotage: prepareExits(EXIT.reverted),
    harm: /has never reverted/,
  },
  {
    promise: "Skew",
    name: "going down only in a rollback",
    script: release(undefined, recipe({}, { strategy: { verifyTimeout: "1m" } })),
    sabotage: inJobs("upgrade", /v1\.33\.3/g, "v1.33.0"),
    harm: /in no rollback/,
  },
  {
    promise: "Skew",
    name: "rolling back only what is named",
    script: rollBack({ cluster: "c1", node: "w1" }),
    sabotage: { onRead: ({ rollback }) => void (rollback?.named && Object.assign(rollback, { all: true })) },
    harm: /nobody had ordered/,
  },
];
