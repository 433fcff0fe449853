import type { VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import type { Status } from "../../shared/model/api/views.ts";
import { hasEnded, type RolloutPhase } from "../../shared/model/phases.ts";
import { hasClusters, readUpgrades, type Upgrade } from "../api.ts";
import { abort, pause, resume, retry } from "../commands/commands.ts";
import { AvailableCommands, CommandButton } from "../commands/confirmation.tsx";
import { usePoll } from "../live/poll.tsx";
import { GettingStarted, Placeholder, useTitle } from "../parts/page.tsx";
import { StateBadge } from "../parts/status.tsx";
import { links, replaceRoute } from "../shell/route.ts";
import { ForecastCard, useForecast } from "./forecast.tsx";
import { HeldUp, NeedsYou, OnHold } from "./needs-you.tsx";
import { Progress } from "./progress.tsx";
import { Risks } from "./risks.tsx";
import { causesOf, countNeedsYou, type Rollout, rolloutReader } from "./rollout.ts";
import { Stages } from "./stages.tsx";

function Heading({ status, failed }: { status: Status; failed: string[] }): VNode {
  const { upgrade, rollout, rollback, targets } = status;
  const title = rollback ? `Rollback of ${rollback.of}, ordered by ${rollback.by}, from` : `Rollout ${rollout}`;
  return (
    <div class="heading">
      <div>
        <h1>
          {upgrade} <StateBadge state={status} />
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
        <CommandButton command={retry(status, { clusters: failed })} />
        <CommandButton command={resume(status)} primary />
        <CommandButton command={pause(status)} />
        <CommandButton command={abort(status)} />
      </div>
    </div>
  );
}

function RolloutPage({ rollout, others }: { rollout: Rollout; others: Rollout[] | undefined }): VNode {
  const { status, commands } = rollout;
  const forecast = useForecast(status);
  const causes = useMemo(() => causesOf(rollout), [rollout]);
  const ofOthers = useMemo(
    () => (others ?? []).reduce((sum, other) => sum + countNeedsYou(causesOf(other)), 0),
    [others],
  );
  const total = countNeedsYou(causes) + ofOthers;
  useTitle(`${total > 0 ? `(${total}) ` : ""}${status.upgrade}`);
  return (
    <AvailableCommands.Provider value={commands}>
      <Heading status={status} failed={causes.failures.flatMap(({ clusters }) => clusters)} />
      <NeedsYou {...{ rollout, causes, others, total }} />
      <Progress status={status} forecast={forecast} />
      <Risks status={status} />
      <Stages rollout={rollout} />
      <ForecastCard forecast={forecast} />
      <HeldUp causes={causes.waits} stopped={status.phase === "Paused" || hasEnded(status.phase)} />
      {causes.held && <OnHold cause={causes.held} />}
    </AvailableCommands.Provider>
  );
}

/** `names` are those of all Upgrades, once they are known. */
function RolloutView({ upgrade, names }: { upgrade: string; names: string[] | undefined }): VNode {
  const { data, problem } = usePoll(useMemo(() => rolloutReader(upgrade), [upgrade]));
  const readOthers = useMemo(() => {
    const readers = names?.filter((name) => name !== upgrade).map(rolloutReader);
    return async () => readers && Promise.all(readers.map((read) => read()));
  }, [upgrade, names?.join()]);
  const others = usePoll(readOthers, 4).data;
  return data ? <RolloutPage rollout={data} others={others} /> : <Placeholder problem={problem} />;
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
              {metadata.name} <StateBadge state={status} />
            </a>
          ))}
        </nav>
      )}
      <RolloutView upgrade={shown} names={data?.upgrades.map(({ metadata }) => metadata.name)} />
    </>
  );
}
