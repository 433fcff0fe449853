import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { StageStatus, Status } from "../../shared/model/api/views.ts";
import { approve } from "../commands/commands.ts";
import { CommandButton } from "../commands/confirmation.tsx";
import { Countdown } from "../live/time.tsx";
import { Message } from "../parts/message.tsx";
import { formatNumber, ProgressBar, StateBadge, totalOf } from "../parts/status.tsx";
import { links } from "../shell/route.ts";
import type { Rollout } from "./rollout.ts";

function destination(key: string, from: number, grid: HTMLElement): number | undefined {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const moves = { ArrowLeft: from - 1, ArrowRight: from + 1, ArrowUp: from - columns, ArrowDown: from + columns };
  return new Map(Object.entries({ ...moves, Home: 0, End: grid.children.length - 1 })).get(key);
}

interface CellsProps {
  label: string;
  clusters: Rollout["clusters"];
  fleetSize: number;
}

/** One cell for each cluster. Tab stops at only one of them, and the arrow keys move to the others. */
function Cells({ label, clusters, fleetSize }: CellsProps): VNode {
  const grid = useRef<HTMLElement>(null);
  const [visited, setVisited] = useState<string>();
  const tabStop = clusters.some(([name]) => name === visited) ? visited : clusters[0]?.[0];

  function move(event: KeyboardEvent): void {
    if (!grid.current || event.altKey || event.ctrlKey || event.metaKey) return;
    const cells = [...grid.current.querySelectorAll("a")];
    const from = cells.findIndex((cell) => cell.matches(":focus"));
    const index = destination(event.key, from, grid.current);
    if (index === undefined) return;
    event.preventDefault();
    if (!cells[index]) return;
    cells[index].focus();
    setVisited(clusters[index]?.[0]);
  }

  return (
    <nav
      ref={grid}
      class={`cells ${fleetSize > 2000 ? "tiny" : fleetSize > 400 ? "small" : ""}`}
      aria-label={label}
      onKeyDown={move}
    >
      {clusters.map(([name, { phase, reason }]) => {
        const text = `${name}: ${phase}${reason ? `, ${reason}` : ""}`;
        return (
          // biome-ignore lint/a11y/useAnchorContent: its symbol comes from the style sheet, and its name from the label
          <a
            key={name}
            class={`cell ${phase}`}
            href={links.cluster(name)}
            aria-label={text}
            title={text}
            tabIndex={name === tabStop ? 0 : -1}
          />
        );
      })}
    </nav>
  );
}

function Requirements({ stage, status }: { stage: StageStatus; status: Status }): VNode {
  const { approval, approvedBy, soak, soaksUntil, reason } = stage;
  // "Needs you" has the button once the stage is waiting for it.
  const early = reason !== "ApprovalNeeded";
  return (
    <p class="requirements">
      {reason === "Soaking" && soaksUntil ? (
        <span class="chip Running">
          Soaking: <Countdown to={soaksUntil} /> left
        </span>
      ) : (
        soak && <span class="chip">Soak {soak}</span>
      )}
      {approval && <span class="chip">{approvedBy ? `Approved by ${approvedBy}` : "Needs approval"}</span>}
      {early && <CommandButton command={approve(status, stage)} />}
    </p>
  );
}

export function Stages({ rollout: { status, clusters } }: { rollout: Rollout }): VNode {
  const byStage = Map.groupBy(status.rollout ? clusters : [], ([, { stage }]) => stage);
  const outside = byStage.get(undefined);
  return (
    <section aria-label="Stages">
      <ol class="stages">
        {status.stages.map((stage) => {
          const { name, counts, reason, message } = stage;
          return (
            <li key={name} class="card" style={{ flexGrow: Math.max(3, Math.sqrt(totalOf(counts))) }}>
              <div class="spread">
                <h2>
                  {name} <StateBadge state={stage} />
                </h2>
                {totalOf(counts) > 0 && (
                  <span class="quiet">
                    {formatNumber(counts.Succeeded ?? 0)} of {formatNumber(totalOf(counts))}
                  </span>
                )}
              </div>
              <ProgressBar counts={counts} />
              <Requirements stage={stage} status={status} />
              <Cells
                label={`Clusters of stage ${name}`}
                clusters={byStage.get(name) ?? []}
                fleetSize={clusters.length}
              />
              {reason && (
                <p class="quiet note">
                  <code>{reason}</code> {message !== status.message && !stage.stopped && <Message text={message} />}
                </p>
              )}
            </li>
          );
        })}
        {outside && (
          <li class="card aside">
            <h2>In no stage</h2>
            <Cells label="Clusters in no stage" clusters={outside} fleetSize={clusters.length} />
          </li>
        )}
      </ol>
    </section>
  );
}
