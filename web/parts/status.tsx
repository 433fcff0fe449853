import type { VNode } from "preact";
import type { Explained, PhaseCounts } from "../../shared/model/api/views.ts";
import { type ClusterPhase, displayPhase, type NodePhase, type RolloutPhase } from "../../shared/model/phases.ts";
import { Relative } from "../live/time.tsx";
import { Message } from "./message.tsx";

export function formatNumber(amount: number): string {
  return amount.toLocaleString("en");
}

export function formatCount(amount: number, noun: string): string {
  return `${formatNumber(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function percent(part: number, whole: number): string {
  return `${whole > 0 ? (100 * part) / whole : 0}%`;
}

// A phase's name is also its CSS class, which gives it a colour and a symbol.

const CLUSTER_PHASES: ClusterPhase[] = ["Succeeded", "Skipped", "Failed", "Blocked", "Running", "Pending"];

export function totalOf(counts: PhaseCounts): number {
  return CLUSTER_PHASES.reduce((sum, phase) => sum + (counts[phase] ?? 0), 0);
}

export function Badge({
  phase,
}: {
  phase: ClusterPhase | NodePhase | ReturnType<typeof displayPhase<RolloutPhase>>;
}): VNode {
  return <span class={`badge ${phase}`}>{phase}</span>;
}

/** For a rollout or a stage, whose phase alone does not say that it waits or was stopped. */
export function StateBadge({ state }: { state: Parameters<typeof displayPhase<RolloutPhase>>[0] }): VNode {
  return <Badge phase={displayPhase(state)} />;
}

/** Hidden from screen readers, because the same numbers are always beside it as text. */
export function ProgressBar({ counts }: { counts: PhaseCounts }): VNode {
  return (
    <div class="bar" aria-hidden="true">
      {CLUSTER_PHASES.filter((phase) => counts[phase]).map((phase) => (
        <span key={phase} class={phase} style={{ flexGrow: counts[phase] }} />
      ))}
    </div>
  );
}

/** The count of each phase. It also explains the colours of the stages' cells. */
export function PhaseLegend({ counts }: { counts: PhaseCounts }): VNode {
  return (
    <ul class="legend">
      {CLUSTER_PHASES.filter((phase) => counts[phase]).map((phase) => (
        <li key={phase}>
          <span class={`cell ${phase}`} aria-hidden="true" />
          <strong>{formatNumber(counts[phase] ?? 0)}</strong> {phase}
        </li>
      ))}
    </ul>
  );
}

export function Condition({ reason, message, since, nextCheckAt }: Explained): VNode | null {
  if (!reason) return null;
  return (
    <p class="condition">
      <code>{reason}</code> <Message text={message} />{" "}
      <span class="quiet">
        {since && (
          <>
            Began <Relative at={since} />.{" "}
          </>
        )}
        {nextCheckAt && (
          <>
            Next check <Relative at={nextCheckAt} />.
          </>
        )}
      </span>
    </p>
  );
}

export function Warnings({ warnings }: { warnings: string[] }): VNode {
  return (
    <>
      {[...new Set(warnings)].map((warning) => (
        <p key={warning} class="notice Blocked">
          <Message text={warning} />
        </p>
      ))}
    </>
  );
}
