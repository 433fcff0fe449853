import pMap from "p-map";
import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import type { Status } from "../../../shared/model/api/views.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { NO_RETRIES, OLD, plan, upgrade } from "../../support/documents.ts";
import type { Account } from "./account.ts";

// What the scenarios share: a fleet of single-node clusters, and a person who steers its rollout.

/** As in `fleetroll import`. */
const IMPORTS_AT_ONCE = 32;
const POLL_MS = 5 * SECOND;

export interface Member {
  name: string;
  stage: string;
  cluster: SandboxCluster;
}

export interface StageSetup {
  name: string;
  size: number;
  concurrency: number;
  [setting: string]: unknown;
}

export async function importFleet(account: Account, stages: StageSetup[], jobMs = 10 * SECOND): Promise<Member[]> {
  const { fleet } = account;
  const members = stages
    .flatMap(({ name, size }) => Array<string>(size).fill(name))
    .map((stage, index) => {
      const name = `store-${String(index).padStart(5, "0")}`;
      const nodes = [{ name: "node", version: OLD, lease: true, roles: ["control-plane"] }];
      return { name, stage, cluster: fleet.add({ name, nodes, jobMs }) };
    });
  const api = await account.connect("admin");
  const importOne = ({ name, stage }) =>
    api.importCluster({ name, labels: { stage }, credential: fleet.credentialOf(name) });
  await pMap(members, importOne, { concurrency: IMPORTS_AT_ONCE });
  return members;
}

export async function applyUpgrade(account: Account, name: string, setups: StageSetup[], spec = {}): Promise<void> {
  const stages = setups.map(({ size: _size, ...stage }) => ({
    ...stage,
    clusters: { matchLabels: { stage: stage.name } },
  }));
  const resources = [plan("k3s"), upgrade(name, ["k3s"], { stages, ...NO_RETRIES, ...spec })];
  await (await account.connect("admin")).apply({ resources });
}

/** Polls as `fleetroll wait` does. */
export async function until(
  account: Account,
  upgrade: string,
  holds: (status: Status) => unknown,
  everyMs = POLL_MS,
): Promise<Status> {
  const api: Api = await account.connect("viewer");
  for (;;) {
    const status = await api.status({ upgrade, summary: true });
    if (holds(status)) return status;
    await account.sleep(everyMs);
  }
}

export function timesOf({ cluster }: Member, type: string): number[] {
  return cluster.history.flatMap((entry) => (entry.type === type ? entry.at : []));
}

/** The most of these clusters that had an upgrade's pod running at one time. */
export function mostAtOnce(members: Member[]): number {
  const steps = members.flatMap((member) => [
    ...timesOf(member, "jobCreated").map((at) => [at, 1]),
    ...timesOf(member, "podEnded").map((at) => [at, -1]),
  ]);
  let [now, most] = [0, 0];
  for (const [, step] of steps.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    now += step;
    most = Math.max(most, now);
  }
  return most;
}
