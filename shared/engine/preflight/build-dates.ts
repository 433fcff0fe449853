import { groupBy } from "../../data/collections.ts";
import { releases } from "../../distributions/k3s/releases.ts";
import type { NodeView } from "../../model/observations.ts";
import { listOf } from "../../text/wording.ts";
import { oldestPatchFor, refusal, runsK3sUpgrade } from "../build-dates.ts";
import { isBuiltLater, mayBeBuiltLater, stopLeadingTo } from "../releases.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";
import { minorOf } from "./moves.ts";
import { otherTarget, pathsOf } from "./paths.ts";

/** One run of k3s-upgrade. */
interface Hop {
  from: string;
  to: string;
  /** `from` is a stop, and not what the nodes run now. */
  fromStop: boolean;
  target: string;
  nodes: NodeView[];
}

/** Nodes that go the same way are judged once. */
function hopsOf({ ahead }: Prospect): Hop[] {
  const runs = ahead.filter(({ revision }) => runsK3sUpgrade(revision.plan));
  const alike = groupBy([...pathsOf(runs)], ([node, path]) => [node.kubeletVersion, ...path].join(" "));
  const hops = [...alike.values()].flatMap((group) => {
    const nodes = group.map(([node]) => node);
    const path = group[0]?.[1] ?? [];
    return path.map((to, index): Hop => {
      const from = path[index - 1] ?? nodes[0]?.kubeletVersion ?? "";
      return { from, to, fromStop: index > 0, target: path.at(-1) ?? to, nodes };
    });
  });
  return firstOfEach(hops, ({ from, to }) => `${from} ${to}`);
}

function remedyFor(prospect: Prospect, { from, to, fromStop, target }: Hop): string {
  const other = otherTarget(prospect, target);
  if (other) return other;
  const { spec } = prospect.upgrade.resource;
  const [wrong, right] = fromStop ? [from, stopLeadingTo(spec, from, to)] : [to, oldestPatchFor(from, to)];
  const place = spec.kubernetes ? "in via" : "in its Plan";
  return `In place of ${wrong}, name ${right ?? `another patch of v1.${minorOf(wrong)}`} ${place}`;
}

/** k3s-upgrade refuses a build from an earlier month than the node's, and does so only after the node's drain. */
export function buildDates(prospect: Prospect): Finding[] {
  return hopsOf(prospect).flatMap((hop): Finding[] => {
    const { from, to, fromStop, nodes } = hop;
    if (!mayBeBuiltLater(from, to)) return [];
    const names = listOf(nodes.map(({ name }) => name));
    const step = `${names} from ${fromStop ? "the stop " : ""}${from} to ${to}`;
    const node = nodes[0]?.name;
    if (isBuiltLater(from, to)) return [{ ...refusal(step, remedyFor(prospect, hop)), node, effect: "blocks" }];
    const message = `k3s-upgrade may refuse to take ${step}, which seems to be of an earlier month. This fleetroll knows the releases until ${releases.completeUntil}: compare the two at https://github.com/k3s-io/k3s/releases, or name a later patch.`;
    return [{ reason: "BuildTooOld", message, node, effect: "warns" }];
  });
}
