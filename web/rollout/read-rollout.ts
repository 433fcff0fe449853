import { type ClusterGroup, clusterGroupsSchema, type Status, statusSchema } from "../../shared/model/api/views.ts";
import { call } from "../api/call.ts";
import { allPages } from "../api/reads.ts";

type ClusterState = Omit<ClusterGroup, "clusters">;

export interface Rollout {
  status: Status;
  /** The rollout that `clusters` are of. While a new target waits, it is the one before, and `status` names none. */
  name: string | undefined;
  /** By the cluster's name, in that order, so that a cell stays where it is. */
  clusters: [name: string, ClusterState][];
}

interface Standings {
  rollout?: string;
  byName: Map<string, ClusterState>;
}

async function readStandings(upgrade: string): Promise<Standings> {
  let rollout: string | undefined;
  const groups = await allPages(async (after) => {
    const page = await call("listClusterGroups", { upgrade, after }, clusterGroupsSchema);
    rollout ??= page.rollout;
    return page;
  });
  return {
    rollout,
    byName: new Map(groups.flatMap(({ clusters, ...standing }) => clusters.map((name) => [name, standing]))),
  };
}

export function rolloutReader(upgrade: string): () => Promise<Rollout> {
  let before: Standings | undefined;
  return async () => {
    const [status, standings] = await Promise.all([
      call("status", { upgrade, summary: true }, statusSchema),
      readStandings(upgrade),
    ]);
    // A cluster that changes between two pages can be on neither, so it is kept for one more read.
    const kept = before && before.rollout === standings.rollout ? before.byName : [];
    before = standings;
    const clusters = [...new Map([...kept, ...standings.byName])].sort(([a], [b]) => (a < b ? -1 : 1));
    return { status, name: standings.rollout, clusters };
  };
}
