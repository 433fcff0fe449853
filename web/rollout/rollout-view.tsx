import type { VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import type { Status } from "../../shared/model/api/views.ts";
import { hasEnded, hasStopped, type RolloutPhase } from "../../shared/model/phases.ts";
import { hasClusters, readUpgrades, type Upgrade } from "../api.ts";
import { abort, pause, resume, retry } from "../commands/commands.ts";
import { CommandButton } from "../commands/confirmation.tsx";
import { usePoll } from "../live/poll.tsx";
import { Moment, Relative } from "../live/time.tsx";
import { GettingStarted, Placeholder, useTitle } from "../parts/page.tsx";
import {
  Badge,
  Condition,
  formatCount,
  formatNumber,
  PhaseLegend,
  ProgressBar,
  totalOf,
  Warnings,
} from "../parts/status.tsx";
import { links, replaceRoute } from "../shell/route.ts";
import { HeldUp, NeedsYou, OnHold } from "./needs-you.tsx";
import { causesOf, countNeedsYou, rolloutReader } from "./rollout.ts";
import { Stages } from "./stages.tsx";

function Heading({ status, paused, failed }: { status: Status; paused: boolean; failed: string[] }): VNode {
  const { upgrade, rollout, rollback, phase, reason, targets } = status;
  // After a rollback, a bare retry installs the release again. That is too much for a button named Retry.
  const stopped = !rollback && ((rollout !== undefined && hasStopped(phase)) || reason === "Aborted");
  const title = rollback ? `Rollback of ${rollback.of}, ordered by ${rollback.by}, from` : `Rollout ${rollout}`;
  return (
    <div class="heading">
      <div>
        <h1>
          {upgrade} <Badge phase={phase} />
        </h1>
        <p class="quiet">
          {rollout ? title : "Waiting for its next rollout"}
          {targets.map(({ plan, version, stops }) => (
            <span key={plan} class="chip" title={stops?.length ? `By way of ${stops.join(", ")}` : undefined}>
              {plan} <strong>{version}</strong>
            </span>
          ))}
        </p>
      </div>
      <div class="buttons">
        {stopped && <CommandButton command={retry(status, { clusters: failed })} />}
        {paused ? <CommandButton command={resume(status)} primary /> : <CommandButton command={pause(status)} />}
        {rollout && !hasEnded(phase) && <CommandButton command={abort(status)} />}
      </div>
    </div>
  );
}

function End({ status: { phase, counts, estimatedEndAt, since } }: { status: Status }): VNode {
  if (hasEnded(phase))
    return (
      <p>
        {phase} {since && <Relative at={since} />}
      </p>
    );
  if (!estimatedEndAt)
    return (
      <p class="quiet">
        {phase === "Running" && (counts.Running || !counts.Blocked)
          ? "No estimate until a cluster is upgraded"
          : "No estimate while it waits"}
      </p>
    );
  return (
    <p>
      Ends about <Moment at={estimatedEndAt} />{" "}
      <span class="quiet">
        (<Relative at={estimatedEndAt} />
        ), if nothing holds it up
      </span>
    </p>
  );
}

function Progress({ status }: { status: Status }): VNode {
  const { counts } = status;
  return (
    <section class="card progress" aria-label="Progress">
      <div class="spread">
        <p>
          <strong class="figure">{formatNumber(counts.Succeeded ?? 0)}</strong> of{" "}
          {formatCount(totalOf(counts), "cluster")} {status.rollback ? "rolled back" : "upgraded"}
        </p>
        <End status={status} />
      </div>
      <ProgressBar counts={counts} />
      <PhaseLegend counts={counts} />
      <Condition reason={status.reason} message={status.message} />
      <Warnings warnings={status.warnings} />
    </section>
  );
}

/** `paused` is the Upgrade's, which can stay paused after its rollout has ended. */
function RolloutView({ upgrade, paused }: { upgrade: string; paused?: boolean }): VNode {
  const { data, problem } = usePoll(useMemo(() => rolloutReader(upgrade), [upgrade]));
  const causes = useMemo(() => data && causesOf(data), [data]);
  const needsYou = causes ? countNeedsYou(causes) : 0;
  useTitle(`${needsYou > 0 ? `(${needsYou}) ` : ""}${upgrade}`);
  if (!data || !causes) return <Placeholder problem={problem} />;
  const { status } = data;
  return (
    <>
      <Heading
        status={status}
        failed={causes.failures.flatMap(({ clusters }) => clusters)}
        paused={status.phase === "Paused" || (hasEnded(status.phase) && paused === true)}
      />
      <NeedsYou rollout={data} causes={causes} />
      <Progress status={status} />
      <Stages rollout={data} />
      <HeldUp causes={causes.waits} />
      {causes.held && <OnHold cause={causes.held} />}
    </>
  );
}

const BY_URGENCY: RolloutPhase[] = ["Failed", "Running", "Paused", "Pending", "Aborted", "Succeeded", "Superseded"];

async function readOverview(): Promise<{ upgrades: Upgrade[]; anyCluster: boolean }> {
  const upgrades = await readUpgrades();
  return { upgrades, anyCluster: upgrades.length > 0 || (await hasClusters()) };
}

function mostUrgent(upgrades: Upgrade[]): string | undefined {
  const rank = ({ status }: Upgrade): number => BY_URGENCY.indexOf(status.phase);
  return upgrades.toSorted((a, b) => rank(a) - rank(b))[0]?.metadata.name;
}

export function Upgrades({ name }: { name?: string }): VNode {
  const { data, problem } = usePoll(readOverview, 2);
  const upgrades = data?.upgrades ?? [];
  const shown = name ?? mostUrgent(upgrades);
  // Pin it in the URL, so that the page does not switch when another becomes more urgent.
  useEffect(() => {
    if (name === undefined && shown !== undefined) replaceRoute(links.upgrade(shown));
  }, [name, shown]);
  if (shown === undefined)
    return data ? <GettingStarted step={data.anyCluster ? "apply" : "import"} /> : <Placeholder problem={problem} />;
  return (
    <>
      {upgrades.length > 1 && (
        <nav class="tabs" aria-label="Upgrades">
          {upgrades.map(({ metadata, status }) => (
            <a
              key={metadata.name}
              href={links.upgrade(metadata.name)}
              aria-current={metadata.name === shown ? "page" : undefined}
            >
              {metadata.name} <Badge phase={status.phase} />
            </a>
          ))}
        </nav>
      )}
      <RolloutView upgrade={shown} paused={upgrades.find(({ metadata }) => metadata.name === shown)?.status.paused} />
    </>
  );
}
