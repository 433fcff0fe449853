import type { Revision } from "../../shared/model/records/plan-record.ts";
import { type Bucket, isActive, type Task } from "../../shared/model/records/task.ts";
import type { Work } from "../../shared/rules/cluster/work.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLAIM, TASK } from "../../shared/state/kinds.ts";
import { type Context, holderIn } from "../context.ts";
import { loadRevisions, loadSituation, type MemberKey } from "../situation.ts";

/** The most nodes that one round starts. A higher concurrency takes more rounds. */
const NEXT_IN_LINE = 25;

/** Reads the same few tasks however large the cluster is. */
export async function loadWork(
  context: Context,
  key: MemberKey,
  revisions: Map<string, Revision>,
): Promise<Work | undefined> {
  const { table, clock } = context;
  // The member is read first: a write that is conditional on it then covers the tasks too.
  const situation = await loadSituation(context, key, revisions);
  if (!situation) return undefined;
  const tasks = async (bucket: Bucket, limit: number): Promise<Task[]> =>
    (await table.page(TASK, { ...ranges.tasks(key.upgrade, key.cluster, bucket), limit })).records;
  const [failed, inProgress, next, claim] = await Promise.all([
    tasks("failed", 1),
    tasks("active", Number.POSITIVE_INFINITY),
    tasks("todo", NEXT_IN_LINE),
    situation.member.slot ? undefined : table.get(CLAIM, keys.claim(key.cluster)),
  ]);
  const active = inProgress.filter(isActive);
  const digests = [...active.flatMap(({ run }) => run.revision ?? []), ...next.map(({ revision }) => revision)];
  await loadRevisions(table, digests, revisions);
  const busyWith = claim?.upgrade === key.upgrade ? undefined : claim?.upgrade;
  return { ...situation, now: clock.now(), holder: holderIn(context, key.cluster), busyWith, active, failed, next };
}
