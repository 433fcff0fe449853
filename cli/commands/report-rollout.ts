import type { Output } from "../../shared/model/api/operations.ts";
import type { NodeChange, ReportedEvent } from "../../shared/model/api/reports.ts";
import { formatOsResult } from "../../shared/model/os-result.ts";
import { count } from "../../shared/text/wording.ts";
import { formatTime, formatTimestamp } from "../../shared/time/format-time.ts";
import { printReport, type ReportFormat, type Section } from "../output/report.ts";
import { formatCounts, formatTargets } from "../output/status.ts";
import { type PipelineFlags, pagesOf, withSession } from "../session.ts";

const CSV_COLUMNS = [
  ...["rollout", "time", "type", "by", "note", "overrides", "stage", "cluster", "node"],
  ...["plan", "component", "from", "to", "started_at", "outcome", "reason", "message"],
];

type Outcomes = Partial<Record<NodeChange["outcome"], number>>;

/** One entry for each attempt, in the order of their ends. Only the nodes that were in progress at once are kept. */
async function* joinStartsAndEnds(pages: AsyncIterable<NodeChange[]>, outcomes: Outcomes): AsyncIterable<NodeChange[]> {
  const started = new Map<string, NodeChange>();
  function counted(changes: NodeChange[]): NodeChange[] {
    for (const { outcome } of changes) outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    return changes;
  }
  for await (const page of pages) {
    const ended: NodeChange[] = [];
    for (const change of page) {
      const key = `${change.cluster} ${change.node} ${change.plan}`;
      const earlier = started.get(key);
      if (change.outcome === "InProgress") {
        // Its end is not on record, as after a restore.
        if (earlier) ended.push(earlier);
        started.set(key, change);
      } else {
        started.delete(key);
        const { endedAt, ...rest } = change;
        ended.push({ ...rest, startedAt: earlier?.startedAt, endedAt });
      }
    }
    yield counted(ended);
  }
  yield counted([...started.values()]);
}

function detailOf({ os, message }: NodeChange): string | undefined {
  return message ?? (os && formatOsResult(os));
}

function eventsSection(rollout: string, pages: AsyncIterable<ReportedEvent[]>): Section<ReportedEvent> {
  return {
    ...{ key: "events", title: "Commands and results", pages },
    tableRows: ({ at, type, by, note, overrides, message }) => [
      { Time: formatTimestamp(at), Type: type, By: by, Overrides: overrides?.join(","), Why: note, Message: message },
    ],
    csvRows: ({ at, overrides, ...rest }) => [{ ...rest, rollout, time: at, overrides: overrides?.join(" ") }],
  };
}

function nodesSection(rollout: string, pages: AsyncIterable<NodeChange[]>): Section<NodeChange> {
  return {
    ...{ key: "nodes", title: "Nodes", pages },
    tableRows: (change) => [
      {
        ...{ Stage: change.stage, Cluster: change.cluster, Node: change.node, Plan: change.plan },
        ...{ Component: change.component, From: change.from, To: change.to },
        Started: change.startedAt && formatTimestamp(change.startedAt),
        Ended: change.endedAt && formatTimestamp(change.endedAt),
        ...{ Outcome: change.outcome, Detail: detailOf(change) },
      },
    ],
    csvRows(change) {
      const { startedAt, endedAt, os: _os, ...rest } = change;
      return [{ ...rest, rollout, type: "Node", time: endedAt, started_at: startedAt, message: detailOf(change) }];
    },
  };
}

function summaryOf(report: Output<"reportRollout">): string[] {
  const { targets, rollback, phase, reason, createdAt, generatedAt, counts } = report;
  return [
    `${rollback ? `Rolls back ${rollback.of}, from` : "Target:"} ${formatTargets(targets) || "none found"}.`,
    `Began at ${formatTime(createdAt)}.`,
    `Phase at ${formatTime(generatedAt)}: ${phase}${reason ? ` (${reason})` : ""}.`,
    `Clusters: ${formatCounts(counts) || "none"}.`,
  ];
}

export function reportRollout(
  given: string,
  { output, ...where }: Omit<PipelineFlags, "output"> & { output?: ReportFormat },
): Promise<void> {
  return withSession(where, "existing-or-empty", async ({ api }) => {
    const found = await api.reportRollout({ name: given });
    // By its own name from here on, since the Upgrade may begin another rollout meanwhile.
    const { warnings, ...head } = found;
    const { name } = head;
    const outcomes: Outcomes = {};
    const events = pagesOf((after) => api.listRolloutEvents({ name, after }));
    const nodes = pagesOf((after) => api.listRolloutNodes({ name, after }));
    const report = {
      title: `Rollout ${name}`,
      head,
      summary: summaryOf(found),
      sections: [eventsSection(name, events), nodesSection(name, joinStartsAndEnds(nodes, outcomes))],
      csvColumns: CSV_COLUMNS,
      csvWarnings: warnings.map((message) => ({ rollout: name, type: "Warning", message })),
      totals(): string[] {
        const all = Object.values(outcomes).reduce((sum, each) => sum + each, 0);
        const parts = Object.entries(outcomes).map(([outcome, amount]) => `${amount} ${outcome}`);
        return [
          all > 0 ? `${count(all, "attempt")} on nodes: ${parts.join(", ")}.` : "No attempt on a node is on record.",
          "A node that had the target already, was skipped or has yet to start is not listed.",
        ];
      },
      warnings: () => warnings,
    };
    await printReport(report, output);
  });
}
