import { displayChannel } from "../../../shared/engine/conditions/target.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { checkPaused, isApproved } from "../../../shared/engine/rollout/stage-gate.ts";
import { stagesOf } from "../../../shared/engine/strategy.ts";
import { targetsDigest } from "../../../shared/engine/target/target-set.ts";
import { hasEnded } from "../../../shared/model/phases.ts";
import { plansDigest, type Rollout, rolloutName, stageRecordOf } from "../../../shared/model/records/rollout.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { formatTime } from "../../../shared/time/format-time.ts";
import type { ResolvedUpgrade } from "./fleet.ts";
import { weakenedSafeguards } from "./safeguards.ts";
import type { Effect } from "./sentences.ts";

// What a change means for an Upgrade as a whole: its target, its rollout and its approvals.

/** Whether the change itself starts a rollout. One may be due already, as on a home that nothing works on. */
export function startsRollout(before: ResolvedUpgrade | undefined, { started, rollout }: ResolvedUpgrade): boolean {
  if (!started || !rollout) return false;
  return !before?.started || targetsDigest(before.rollout?.plans ?? []) !== targetsDigest(rollout.plans);
}

function newRollout({ stored, record }: ResolvedUpgrade, rollout: Rollout): string[] {
  const rehashed = rollout.plans.filter(({ name, version, hash }) =>
    stored?.plans.some((had) => had.name === name && had.version === version && had.hash !== hash),
  );
  const from = stored && stored.plans.length > 0 ? ` The last target was ${describeTargets(stored)}.` : "";
  const changed = stored && describeTargets(stored) !== describeTargets(rollout);
  return [
    `Starts the new rollout ${rolloutName(rollout)} (${describeTargets(rollout)}).${changed ? from : ""}`,
    ...rehashed.map(({ name }) => `Plan ${name} gets a new hash, so its nodes run it again at the same version.`),
    ...(stored && !hasEnded(stored.phase) ? [`Supersedes rollout ${rolloutName(stored)}, which has not ended.`] : []),
    ...(checkPaused(record) ? [`Upgrade ${rollout.upgrade} stays paused, so no node starts yet.`] : []),
  ];
}

function keptRollout(before: Rollout, after: Rollout): Effect[] {
  const name = rolloutName(after);
  if (before.phase === "Failed" && after.phase !== "Failed")
    return asEffects([`Resumes the failed rollout ${name} with this edit, and tries its failed nodes again.`], true);
  if (hasEnded(after.phase) && after.phase !== "Succeeded") return [];
  if (after.held && !before.held && !hasEnded(after.phase))
    return asEffects([`Rollout ${name} starts no further node, since what is applied no longer leads to its target.`]);
  if (after.held || plansDigest(before) === plansDigest(after)) return [];
  return asEffects([
    `Rollout ${name} keeps its target, so finished nodes do not run again. The edit is for the nodes still to come.`,
  ]);
}

/** Why a target does not start, in the engine's words. */
function obstaclesOf(upgrade: ResolvedUpgrade | undefined): string[] {
  if (!upgrade) return [];
  const { choice, sources } = upgrade;
  const gaps = sources.flatMap(({ distribution }) => (distribution && choice.gaps?.[distribution]) || []);
  const conditions = [...(choice.waiting ? [choice.waiting] : []), ...gaps];
  const known = conditions.filter(({ reason }) => reason !== "ChannelUnavailable").map(({ message }) => message);
  const aborts = (choice.blockingAborts ?? []).map(
    ({ version, rollout }) => `${version} is not installed, since rollout ${rollout} of it was aborted.`,
  );
  return [...new Set([...known, ...(choice.waiting?.reason === "Aborted" ? [] : aborts)])];
}

function channelEffects(before: ResolvedUpgrade | undefined, after: ResolvedUpgrade): string[] {
  const sentences = after.sources.flatMap(({ url, channel }) => {
    if (url === undefined) return [];
    const subject = `the channel ${displayChannel(url)}`;
    if (!channel?.answer || channel.problem)
      return `The answer of ${subject} is unknown, since diff reads no channel. A new version there starts a rollout.`;
    const isNew = startsRollout(before, after) || !before?.sources.some((source) => source.url === url);
    const readAt = formatTime(channel.answeredAt ?? channel.readAt);
    return isNew ? `This goes by what ${subject} answered at ${readAt}: ${channel.answer.version}.` : [];
  });
  return [...new Set(sentences)];
}

function stageEffects(before: ResolvedUpgrade, after: ResolvedUpgrade): string[] {
  const [earlier, later] = [stagesOf(before.record.resource.spec), stagesOf(after.record.resource.spec)];
  const [namesBefore, names] = [earlier.map(({ name }) => name), later.map(({ name }) => name)];
  const order = String(namesBefore) === String(names) ? [] : [`The stages are, in order: ${listOf(names, 20)}.`];
  const approvals = later.flatMap(({ name, approval }) => {
    if (!approval) return [];
    if (!earlier.some((was) => was.name === name && was.approval)) return `Stage ${name} now needs an approval.`;
    const { rollout } = before;
    const counts = rollout && rollout.phase !== "Succeeded" && isApproved(rollout, name);
    if (!counts || (after.rollout && isApproved(after.rollout, name))) return [];
    return `Voids the approval of stage ${name} by ${stageRecordOf(rollout, name)?.approval?.by}, so it needs a new one.`;
  });
  return [...order, ...approvals];
}

function asEffects(sentences: string[], frees = false): Effect[] {
  return sentences.map((text) => ({ text, frees }));
}

export function rolloutEffects(before: ResolvedUpgrade | undefined, after: ResolvedUpgrade): Effect[] {
  const { rollout } = after;
  const starts = startsRollout(before, after);
  const kept = before?.rollout && rollout && !after.started ? keptRollout(before.rollout, rollout) : [];
  const obstaclesBefore = obstaclesOf(before);
  return [
    ...(rollout && starts ? asEffects(newRollout(after, rollout), true) : kept),
    ...asEffects(obstaclesOf(after).filter((message) => !obstaclesBefore.includes(message))),
    ...asEffects(channelEffects(before, after), starts),
    ...asEffects(before ? weakenedSafeguards(before.record.resource.spec, after.record.resource.spec) : [], true),
    ...asEffects(before ? stageEffects(before, after) : []),
  ];
}

export function deletedUpgradeEffects({ stored }: ResolvedUpgrade): Effect[] {
  if (!stored || hasEnded(stored.phase)) return [];
  return asEffects([`Aborts rollout ${rolloutName(stored)}. Nodes whose upgrade has begun are completed.`]);
}
