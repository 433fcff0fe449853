import type { NodePreview, NodeStatus } from "../../shared/model/api/views.ts";
import { parseRecipePlanName } from "../../shared/model/recipe.ts";
import { count } from "../../shared/text/wording.ts";

// A built-in upgrade has several rows for each node. Text shows them more briefly than data does.

type Row = NodeStatus | NodePreview;

const MOVING_KUBELETS: (string | undefined)[] = ["etcd", "servers", "workers"];

/** A row that is still to come starts from where the rows above it leave its node. */
function walked<T extends Row>(rows: T[]): T[] {
  const reached = new Map<string, string>();
  return rows.map((row) => {
    const role = parseRecipePlanName(row.plan)?.role;
    if (role === undefined || row.phase === "Succeeded" || row.phase === "Skipped") return row;
    const from = (row.phase === "Pending" && reached.get(row.name)) || row.from;
    if (MOVING_KUBELETS.includes(role)) reached.set(row.name, row.to);
    return { ...row, from };
  });
}

/** Pulls that stand alike, and have nothing to tell, become one row. */
function folded<T extends Row>(rows: T[]): T[] {
  const groups = new Map<string | number, T[]>();
  for (const [index, row] of rows.entries()) {
    const quiet = (row.reason ?? "Queued") === "Queued" && parseRecipePlanName(row.plan)?.role === "pull";
    const key = quiet ? `${row.plan} ${row.phase} ${row.from}` : index;
    groups.set(key, [...(groups.get(key) ?? []), row]);
  }
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map((row) => (group.length > 1 ? { ...row, name: `(${count(group.length, "node")})` } : row)),
  );
}

export function briefRows<T extends Row>(rows: T[]): T[] {
  return folded(walked(rows));
}
