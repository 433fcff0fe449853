import { type Judge, type Move, versionToChange } from "./move.ts";
import { failures, recipePart } from "./nodes.ts";
import { asTag, compareVersions, millis } from "./notation.ts";

function lack(move: Move, plan: string, target: string): string | undefined {
  const { node, life, ledger, plans, now, clockSkewMs } = move;
  if (/pull|snapshot/.test(recipePart(plan) ?? "")) return undefined;
  if (!node.ready) return "it was NotReady";
  const version = versionToChange(move);
  if (version !== undefined && compareVersions(version, target) !== 0) return `it showed ${version}`;
  const result = life.results.get(plan);
  // The version is proof enough, as when a node came back late from an attempt that had been given up.
  if (version === undefined && !result?.succeeded) return "no upgrade container had succeeded on it";
  if (!result?.succeeded) return undefined;
  const delays = plans.map(({ spec }) => millis(spec.postCompleteDelay ?? "0s"));
  // One worker's clock dates the Job's end, and another's ends the wait.
  if (delays.length > 0 && now + 2 * clockSkewMs < result.at + Math.min(...delays)) {
    return "its postCompleteDelay had not passed";
  }
  const heartbeat = ledger.cluster.heartbeat(node.name) ?? Infinity;
  return heartbeat < result.at ? "it had not renewed its Lease since its Job" : undefined;
}

/** A node that failed with the target installed, and is retried once it is well, takes a single patch. */
function isOnlyVerified({ before, node }: Move): boolean {
  const left = failures(node).map(({ plan }) => plan);
  const cleared = failures(before).filter(({ plan, touched }) => touched && !left.includes(plan));
  // The target may have been changed since, to what the node runs.
  const targets = cleared.map(
    ({ plan, version }) => JSON.parse(node.annotations[`upgraded.fleetroll/${plan}`] ?? "{}").version ?? version,
  );
  return node.ready && targets.some((version) => asTag(version) === asTag(node.kubeletVersion));
}

const finishedOnlyWhenWell: Judge = (move) => {
  const { finishes, passage, place } = move;
  if (!finishes) return undefined;
  if (!passage && isOnlyVerified(move)) return undefined;
  if (!passage) return `${place} was labelled as finished without having been in progress.`;
  const fault = lack(move, passage.plan, passage.version);
  return fault && `${place} was labelled as finished with ${passage.plan} ${passage.version}, though ${fault}.`;
};

export const VERIFIED: Judge[] = [finishedOnlyWhenWell];
