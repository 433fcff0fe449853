import { groupBy } from "../../shared/data/collections.ts";
import { hasWork } from "../../shared/engine/rollout/fleet-blockers.ts";
import type { Blocker, ClusterPreview, Preview } from "../../shared/model/api/views.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { indented } from "./status.ts";
import { oneLine } from "./table.ts";

// The findings of a fleet's clusters, grouped by their reason or kind, and within that by their message.

/** A message may name its cluster's nodes or address, so a fleet can have as many as it has clusters. */
interface Finding {
  cluster: string;
  kind: string;
  message: string;
}

interface Section {
  title: string;
  /** What is true of the Upgrade as a whole, a line each. */
  ofUpgrade(preview: Preview): string[];
  findingsOf(cluster: ClusterPreview): Omit<Finding, "cluster">[];
  /** The kinds are reason codes, which are shown. */
  hasReasons?: true;
  /** For each kind: the messages that are quoted, and the clusters that are named with each. */
  maxMessages: number;
  maxNames: number;
}

function byReason(conditions: Blocker[]): Omit<Finding, "cluster">[] {
  return conditions.map(({ reason, message }) => ({ kind: reason, message }));
}

function withReasons(conditions: Blocker[]): string[] {
  return conditions.map(({ reason, message }) => `${reason}: ${message}`);
}

function warningsOf({ warnings, warningsByKind = {}, passedOver }: ClusterPreview): Omit<Finding, "cluster">[] {
  const kinds = new Map(
    Object.entries(warningsByKind).flatMap(([kind, messages]) => messages.map((each) => [each, kind])),
  );
  return warnings.flatMap((message) =>
    message === passedOver?.message ? [] : { kind: kinds.get(message) ?? "", message },
  );
}

const SECTIONS: Section[] = [
  {
    title: "Blockers",
    ofUpgrade: ({ blockers }) => withReasons(blockers),
    findingsOf: ({ blockers }) => byReason(blockers),
    hasReasons: true,
    maxMessages: 5,
    maxNames: 50,
  },
  {
    title: "Passed over",
    ofUpgrade: () => [],
    findingsOf: ({ passedOver }) => byReason(passedOver ? [passedOver] : []),
    hasReasons: true,
    maxMessages: 3,
    maxNames: 20,
  },
  {
    title: "Waits",
    ofUpgrade: ({ waits }) => withReasons(waits),
    findingsOf: ({ waits }) => byReason(waits),
    hasReasons: true,
    maxMessages: 5,
    maxNames: 3,
  },
  { title: "Warnings", ofUpgrade: ({ warnings }) => warnings, findingsOf: warningsOf, maxMessages: 3, maxNames: 3 },
  {
    title: "Notes",
    ofUpgrade: () => [],
    findingsOf: ({ notes }) => notes.map((message) => ({ kind: "", message })),
    maxMessages: 10,
    maxNames: 3,
  },
];

/** Findings that are said once. With `alike`, their messages differ, and those of the first cluster stand for all. */
interface Group {
  findings: Finding[];
  alike?: boolean;
}

/** The most common messages each make a group. If there are too many, the rest make one together. */
function groupByMessage(findings: Finding[], maxMessages: number): Group[] {
  const same = [...groupBy(findings, ({ message }) => message).values()].sort((a, b) => b.length - a.length);
  if (same.length <= maxMessages) return same.map((each) => ({ findings: each }));
  const common = same.slice(0, maxMessages - 1).filter(({ length }) => length > 1);
  const quoted = new Set(common.flat());
  const rest = findings.filter((finding) => !quoted.has(finding));
  return [...common.map((each) => ({ findings: each })), { findings: rest, alike: true }];
}

function sectionLines(section: Section, preview: Preview): string[] {
  const { clusters } = preview;
  const upgraded = new Set(clusters.filter(hasWork).map(({ name }) => name));
  function describe(names: string[]): string {
    if (names.length === clusters.length) return "every cluster";
    const allUpgraded = names.length === upgraded.size && names.every((name) => upgraded.has(name));
    if (allUpgraded && names.length > section.maxNames) return "every cluster with nodes to upgrade";
    const list = listOf(names, section.maxNames);
    return names.length > 3 ? `${count(names.length, "cluster")}: ${list}` : list;
  }
  function toParagraph({ findings, alike }: Group): { heading: string; names: string[]; lines: string[] } {
    const names = [...new Set(findings.map(({ cluster }) => cluster))];
    const ofFirst = findings.filter(({ cluster }) => cluster === names[0]);
    const example = alike && names.length > 1 ? `For example, in ${names[0]}: ` : "";
    const messages = ofFirst
      .slice(0, section.maxMessages)
      .map(({ message }, index) => (index === 0 ? example : "") + oneLine(message));
    const more = ofFirst.length > messages.length ? [`And ${ofFirst.length - messages.length} more there.`] : [];
    const heading = `${section.hasReasons ? `${findings[0]?.kind}, in` : "In"} ${describe(names)}`;
    return { heading, names, lines: [...messages, ...more] };
  }
  const findings = clusters.flatMap((each) =>
    section.findingsOf(each).map((found) => ({ ...found, cluster: each.name })),
  );
  const kinds = [...groupBy(findings, ({ kind }) => kind).values()];
  const groups = kinds.flatMap((ofKind) => groupByMessage(ofKind, section.maxMessages));
  // What is true of the same clusters goes under one heading.
  const merged = groupBy(groups.map(toParagraph), ({ heading, names }) => `${heading} ${names.join()}`);
  const lines = [
    ...section.ofUpgrade(preview),
    ...[...merged.values()].flatMap((same) => [same[0]?.heading, ...indented(same.flatMap((each) => each.lines))]),
  ];
  return lines.length > 0 ? ["", section.title, ...indented(lines)] : [];
}

export function formatFleetFindings(preview: Preview): string[] {
  return SECTIONS.flatMap((section) => sectionLines(section, preview));
}
