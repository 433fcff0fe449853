import { isoTime, SECOND } from "../../../shared/time/clock.ts";
import type { UserCommand } from "../checker/contract.ts";
import { randomFreeze, randomWindows } from "../generate-upgrades.ts";
import { applyCommand, type UserFault } from "./user-faults.ts";

const SELECTORS = [{}, { matchLabels: { ring: "canary" } }, { matchLabels: { ring: "production" } }];
/** It outlasts the simulation. */
const HOLIDAYS = { name: "holidays", from: "2027-01-01", to: "2027-01-20" };

/** What users do in the theme `exceptions`, beside `USER_FAULTS`. */
export const EXCEPTIONS: Record<string, UserFault> = {
  userAppliesCalendar({ random, world }) {
    const name = random.pick(["retail", "europe"]);
    const freeze = random.chance(0.3) ? HOLIDAYS : randomFreeze(random, world.timeline.now());
    const spec = {
      clusters: random.pick(SELECTORS),
      windows: random.maybe(0.25, randomWindows(random)),
      freezes: random.maybe(0.85, [{ ...freeze, scope: random.maybe(0.4, "minor") }]),
    };
    const calendar = { apiVersion: "fleetroll/v1", kind: "Calendar", metadata: { name }, spec };
    const emptied = applyCommand({ ...calendar, spec: { clusters: spec.clusters } });
    return [applyCommand(calendar), random.pick<UserCommand>([emptied, { kind: "delete", what: "calendars", name }])];
  },
  userHolds({ random, world, fleetCluster: { cluster } }) {
    const soon = isoTime(world.timeline.now() + random.between(5, 200) * SECOND);
    const hold = {
      kind: "hold",
      cluster: cluster.name,
      until: random.pick([soon, soon, "2027-02-01T00:00:00Z"]),
    } as const;
    return random.chance(0.5) ? [hold] : [hold, { kind: "unhold", cluster: cluster.name }];
  },
  userExpedites: ({ random, upgrade, fleetCluster: { cluster } }) => [
    {
      kind: "expedite",
      upgrade: upgrade.metadata.name,
      cluster: cluster.name,
      ignoreCalendar: random.maybe(0.3, true),
    },
  ],
  userLabels({ fleetCluster }) {
    fleetCluster.labels = { ring: fleetCluster.labels.ring === "canary" ? "production" : "canary" };
    return [{ kind: "label", cluster: fleetCluster.cluster.name, set: fleetCluster.labels }];
  },
};
