import type { ClusterVersions, NodeVersions } from "../../shared/model/api/reports.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { DAY } from "../../shared/time/clock.ts";
import { formatTime, formatTimestamp } from "../../shared/time/format-time.ts";
import { printReport, type ReportFormat, type Section } from "../output/report.ts";
import { type PipelineFlags, pagesOf, withSession } from "../session.ts";

const MAX_NAMED = 5;
const OLD_AFTER_DAYS = 2;

const CSV_COLUMNS = [
  ...["cluster", "distribution", "cluster_version", "cluster_end_of_life", "cluster_supported"],
  ...["node", "role", "version", "end_of_life", "supported", "os_image", "os_end_of_life", "os_supported"],
  ...["kernel", "architecture", "runtime", "observed_at", "problem", "support_table_date"],
];

function yesOrNo(supported: boolean | undefined): string {
  return supported === undefined ? "unknown" : supported ? "yes" : "no";
}

function formatSupport(lastDay: string | undefined, supported: boolean | undefined): string {
  return supported === undefined ? "unknown" : `${supported ? "until" : "ended"} ${lastDay}`;
}

function problemOf({ reason, nodesUnknown }: ClusterVersions): string | undefined {
  return reason ?? (nodesUnknown && "Nodes not read yet");
}

/** The cluster's row, and then its nodes'. */
function tableRows(item: ClusterVersions): Record<string, string | undefined>[] {
  return [undefined, ...item.nodes].map((node) => {
    const { version, endOfLife, supported } = node ?? item;
    return {
      Cluster: item.cluster,
      Node: node?.name,
      Distribution: node ? undefined : item.distribution,
      Version: version,
      Support: formatSupport(endOfLife, supported),
      "OS image": node?.osImage,
      "OS support": node?.osImage && formatSupport(node.osEndOfLife, node.osSupported),
      Kernel: node?.kernel,
      "Last read": node ? undefined : item.observedAt && formatTimestamp(item.observedAt),
      Problem: node ? undefined : problemOf(item),
    };
  });
}

function nodeCells(node: NodeVersions): Record<string, string | undefined> {
  const { name, server, version, kernel, architecture, runtime } = node;
  return {
    ...{ node: name, role: server ? "server" : "worker", version, kernel, architecture, runtime },
    ...{ end_of_life: node.endOfLife, supported: yesOrNo(node.supported) },
    ...{ os_image: node.osImage, os_end_of_life: node.osEndOfLife, os_supported: yesOrNo(node.osSupported) },
  };
}

/** A row for each node, or one for a cluster that has none. */
function csvRows(item: ClusterVersions, tableDate: string): Record<string, string | undefined>[] {
  const cells = {
    ...{ cluster: item.cluster, distribution: item.distribution, cluster_version: item.version },
    ...{ cluster_end_of_life: item.endOfLife, cluster_supported: yesOrNo(item.supported) },
    ...{ observed_at: item.observedAt, problem: problemOf(item), support_table_date: tableDate },
  };
  return item.nodes.length > 0 ? item.nodes.map((node) => ({ ...cells, ...nodeCells(node) })) : [cells];
}

/** Counts what goes by. It keeps only a few examples, however large the fleet. */
class Totals {
  readonly #clusters = { yes: 0, no: 0, unknown: 0 };
  readonly #unlisted = new Set<string>();
  #nodes = 0;
  #osEnded = 0;
  #unread = 0;
  #silent = 0;
  #old = 0;

  add(item: ClusterVersions, generatedAt: string): void {
    const { distribution, version, endOfLife, supported, observedAt, reason, nodesUnknown, nodes } = item;
    if (!reason && observedAt && Date.parse(generatedAt) - Date.parse(observedAt) > OLD_AFTER_DAYS * DAY) this.#old++;
    this.#clusters[supported === undefined ? "unknown" : supported ? "yes" : "no"]++;
    this.#nodes += nodes.length;
    if (reason && reason !== "NotImported") this.#silent++;
    else if (nodesUnknown && !reason) this.#unread++;
    if (version !== undefined && !endOfLife) this.#noteUnlisted(`${distribution} ${version}`);
    for (const node of nodes) {
      if (node.osSupported === false) this.#osEnded++;
      if (!node.endOfLife) this.#noteUnlisted(`${distribution} ${node.version}`);
      if (node.osImage && !node.osEndOfLife) this.#noteUnlisted(node.osImage);
    }
  }

  #noteUnlisted(name: string): void {
    if (this.#unlisted.size <= MAX_NAMED) this.#unlisted.add(name);
  }

  lines(): string[] {
    const { yes, no, unknown } = this.#clusters;
    return [
      `${count(yes + no + unknown, "cluster")}: ${yes} supported, ${no} past the end of support, ${unknown} unknown.`,
      `${count(this.#nodes, "node")}: ${this.#osEnded} on an OS that is past the end of support.`,
    ];
  }

  warnings(): string[] {
    const names = [...this.#unlisted].map((name, index) => (index < MAX_NAMED ? name : "others"));
    return [
      names.length > 0 &&
        `The support table has no date for ${listOf(names, names.length)}. To add dates: fleetroll support-table set FILE`,
      this.#unread > 0 &&
        `The nodes of ${count(this.#unread, "cluster")} have not been read yet. A running pipeline reads every cluster regularly, by default every 12 hours.`,
      this.#silent > 0 &&
        `The last read of ${count(this.#silent, "cluster")} failed, so the versions shown may be out of date. To see why: fleetroll get clusters`,
      this.#old > 0 &&
        `The last read of ${count(this.#old, "cluster")} is over ${OLD_AFTER_DAYS} days old, so the versions shown may be out of date. Clusters are read while a pipeline runs: fleetroll serve`,
    ].filter((warning) => warning !== false);
  }
}

export function reportVersions(
  options: Omit<PipelineFlags, "output"> & { output?: ReportFormat; selector?: string },
): Promise<void> {
  const { output, selector, ...where } = options;
  return withSession(where, "existing-or-empty", async ({ api }) => {
    const first = await api.reportVersions({ selector });
    const { generatedAt, supportTable } = first;
    const totals = new Totals();
    async function* pages(): AsyncIterable<ClusterVersions[]> {
      for await (const page of pagesOf(async (after) => (after ? api.reportVersions({ selector, after }) : first))) {
        for (const item of page) totals.add(item, generatedAt);
        yield page;
      }
    }
    const clusters: Section<ClusterVersions> = {
      ...{ key: "items", title: "Clusters and their nodes", pages: pages(), tableRows },
      csvRows: (item) => csvRows(item, supportTable.updated),
    };
    const source = `${supportTable.builtIn ? "built-in" : "custom"} support table of ${supportTable.updated}`;
    const report = {
      title: selector === undefined ? "Versions" : `Versions of the clusters with ${selector}`,
      head: { generatedAt, supportTable },
      summary: [`As of ${formatTime(generatedAt)}, with the ${source}.`],
      sections: [clusters],
      csvColumns: CSV_COLUMNS,
      totals: () => totals.lines(),
      warnings: () => [...first.warnings, ...totals.warnings()],
    };
    await printReport(report, output);
  });
}
