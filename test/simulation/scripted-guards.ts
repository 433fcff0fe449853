import type { Script } from "../../sandbox/cluster.ts";
import { EXIT } from "../../shared/engine/jobs/node-scripts.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import type { UserCommand } from "./checker/contract.ts";
import type { Sabotage } from "./faults/sabotage.ts";
import { applyCommand } from "./faults/user-faults.ts";
import { type Guard, upgrades } from "./guards.ts";
import { HOOKS } from "./hooks.ts";
import type { Controls } from "./scripted.ts";

// The safeguards of reverts, rollbacks, OS patches, Calendars, holds and expedites. Few seeds would need them, so each comes with a script.

export interface ScriptedGuard extends Pick<Guard, "promise" | "name" | "sabotage" | "harm"> {
  /** What the cluster's server `s1` and its worker `w1` run at first. Default: `PATCH_BEHIND`. */
  from?: string;
  script(controls: Controls): Promise<unknown>;
}

export const PATCH_BEHIND = "v1.33.1+rke2r1";
const MINOR_BEHIND = "v1.32.5+rke2r1";
const FREEZES = [{ name: "audit", from: "2027-01-01", to: "2027-02-01" }];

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

/** Gives the commands around the Upgrade's apply, and lets it run for a while. */
function given(before: UserCommand[], after: UserCommand[] = [], document = recipe()): ScriptedGuard["script"] {
  return async (t) => {
    for (const command of [...before, applyCommand(document), ...after]) void t.user.run(command);
    await t.runFor(3 * MINUTE);
  };
}

function calendar(freeze: object = {}): UserCommand {
  const spec = { clusters: {}, freezes: [{ ...FREEZES[0], ...freeze }] };
  return applyCommand({ apiVersion: "fleetroll/v1", kind: "Calendar", metadata: { name: "retail" }, spec });
}

const EXPEDITE: UserCommand = { kind: "expedite", upgrade: "up", cluster: "c1" };
const WITH_HOOKS = recipe({}, { hooks: HOOKS, strategy: { retries: 0 } });
const WITHOUT_CALENDARS: Sabotage = { onRead: (record) => record.resource?.kind !== "Calendar" };

function rollBack(scope: object = {}, ...applied: object[]): ScriptedGuard["script"] {
  return async (t) => {
    await release()(t);
    for (const document of applied) t.apply(document);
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

/** Only while it is idle: a run would write its mark again and again, until it reads back as written. */
function inMarks(name: string, field: string, version: string): Sabotage {
  const value = new RegExp(String.raw`(?<=${field}\\":\\")v[\d.]+`, "g");
  const isIdle = (node: NodeView): boolean => node.name === name && !node.annotations["fleetroll/step"];
  return { node: (node) => (isIdle(node) ? replacingIn(node, value, version) : node) };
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
    name: "believing a node that was never away, and denies a revert",
    script: release({ keepVersion: true }, recipe({ revert: { after: "1m" } }, { strategy: { verifyTimeout: "1m" } })),
    sabotage: prepareExits(EXIT.reverted),
    harm: /has never reverted/,
  },
  {
    promise: "Once",
    name: "remembering a revert until a retry",
    async script(t) {
      await release({ crashes: {}, times: 1 })(t);
      void t.user.run({ kind: "delete", what: "upgrades", name: "up" });
      await release()(t);
    },
    sabotage: {
      onRead: (record) => void (record.standing && record.cluster && Object.assign(record, { retry: "all" })),
    },
    harm: /given it again with no retry/,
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
  {
    promise: "Skew",
    name: "returning a node to the version that it had",
    script: rollBack(),
    sabotage: inMarks("w1", "origin", "v1.33.0"),
    harm: /go back to v1\.33\.0/,
  },
  {
    promise: "Skew",
    name: "refusing a cluster whose servers have changed their minor",
    from: MINOR_BEHIND,
    script: rollBack(),
    sabotage: inMarks("s1", "origin", "v1.33.1"),
    harm: /had changed its minor/,
  },
  {
    promise: "Skew",
    name: "taking workers back before servers",
    script: rollBack(),
    sabotage: inMarks("w1", "target", "v1.33.2"),
    harm: /before the worker/,
  },
  {
    promise: "Verified",
    name: "finding every node that has the release",
    script: rollBack(),
    sabotage: inMarks("w1", "target", "v1.33.2"),
    harm: /w1 has not gone back/,
  },
  {
    promise: "Calendar",
    name: "obeying a Calendar, also when expedited",
    script: given([calendar()], [EXPEDITE]),
    sabotage: WITHOUT_CALENDARS,
    harm: /in a freeze/,
  },
  {
    promise: "Calendar",
    name: "obeying a freeze of minors",
    from: MINOR_BEHIND,
    script: given([calendar({ scope: "minor" })]),
    sabotage: WITHOUT_CALENDARS,
    harm: /in a freeze/,
  },
  {
    promise: "NeverSilent",
    name: "letting a patch through a freeze of minors",
    script: given([calendar({ scope: "minor" })]),
    sabotage: { onRead: (record) => void delete record.resource?.spec.freezes?.[0].scope },
    harm: /as Frozen, which is not true/,
  },
  {
    promise: "Calendar",
    name: "obeying a hold",
    script: given([{ kind: "hold", cluster: "c1", until: "2027-02-01T00:00:00Z" }]),
    sabotage: { onRead: (record) => void delete record.hold },
    harm: /while held/,
  },
  {
    promise: "Budget",
    name: "an expedited cluster's approval",
    script: given([], [EXPEDITE], recipe({}, { stages: [{ name: "all", approval: true }] })),
    sabotage: upgrades((spec) => delete spec.stages[0].approval),
    harm: /nobody has approved/,
  },
  {
    promise: "Calendar",
    name: "obeying a freeze in a rollback",
    script: rollBack({}, recipe({}, { freezes: FREEZES })),
    sabotage: upgrades((spec) => delete spec.freezes),
    harm: /in a freeze/,
  },
  {
    promise: "Calendar",
    name: "keeping a release stopped after its rollback",
    async script(t) {
      await rollBack()(t);
      t.apply(recipe({}, { strategy: { workers: { concurrency: 2 } } }));
      await t.runFor(2 * MINUTE);
    },
    sabotage: {
      onRead: (record) =>
        void (
          record.rollback?.named &&
          record.phase === "Succeeded" &&
          Object.assign(record, { rollback: undefined, phase: "Running" })
        ),
    },
    harm: /after its rollback/,
  },
  {
    promise: "Once",
    name: "rebooting only when that is due",
    script: release(undefined, upgrade({ os: {} })),
    sabotage: prepareExits(EXIT.rebootDue),
    harm: /no reboot due/,
  },
  {
    promise: "Verified",
    name: "comparing the boot ID",
    script: release({ reboot: { afterMs: MINUTE, forMs: MINUTE } }, upgrade({ os: { reboot: "always" } })),
    sabotage: whileVerifying({ bootId: "another" }),
    harm: /had not rebooted/,
  },
  {
    promise: "Calendar",
    name: "installing no updates in a freeze",
    async script(t) {
      t.apply(upgrade({ os: {}, freezes: FREEZES }));
      await t.runFor(MINUTE);
    },
    sabotage: upgrades((spec) => delete spec.freezes),
    harm: /install its updates in a freeze/,
  },
  {
    promise: "Evidence",
    name: "waiting for the hooks before a cluster",
    script: release(undefined, WITH_HOOKS),
    sabotage: upgrades((spec) => spec.hooks.splice(1, 1)),
    harm: /started before the hook prepare/,
  },
  {
    promise: "Evidence",
    name: "waiting for the hooks after a cluster",
    script: release(undefined, WITH_HOOKS),
    sabotage: { onWrite: (record) => void delete record.afterHooks },
    harm: /has succeeded, though the hook smoke/,
  },
  {
    promise: "Once",
    name: "a hook's stable id",
    script(t) {
      t.world.hookFaultRate = 1;
      t.world.timeline.after(MINUTE / 3, () => Object.assign(t.world, { hookFaultRate: 0 }));
      return release(undefined, WITH_HOOKS)(t);
    },
    sabotage: {
      request: (request) => ({
        ...request,
        body: request.body?.replace(/(?<="data":\{"id":")/, request.headers["webhook-timestamp"]),
      }),
    },
    harm: /repeated with another id/,
  },
  {
    promise: "Once",
    name: "remembering that a hook's Job has passed",
    script: given([], [], WITH_HOOKS),
    sabotage: { onWrite: (record) => void record.maintenance?.passed.splice(1) },
    harm: /prepare of c1 got a second Job/,
  },
  {
    promise: "NeverSilent",
    name: "telling the hooks of a failure",
    script: release({ exitCode: 1 }, WITH_HOOKS),
    sabotage: upgrades((spec) => spec.hooks.splice(3, 1)),
    harm: /end of c1 was never told/,
  },
  {
    promise: "NeverSilent",
    name: "ending a silence",
    script: release(undefined, WITH_HOOKS),
    sabotage: { request: (request) => (request.method === "DELETE" ? { ...request, method: "GET" } : request) },
    harm: /left with 1 silence/,
  },
];
