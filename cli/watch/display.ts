import { styleText } from "node:util";
import type { Progress } from "../../shared/handler-context.ts";
import type { ClusterStatus, Status } from "../../shared/model/api/views.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { formatTimestamp } from "../../shared/time/format-time.ts";
import { say } from "../output/print.ts";
import { formatCounts, formatExpectedEnd, formatPhase, headline, progressUnit } from "../output/status.ts";
import { formatTable, oneLine, summariseRecipeRows } from "../output/table.ts";
import { type Change, ChangeLog } from "./change-log.ts";

const BAR_WIDTH = 30;
const ENDED = ["Succeeded", "Failed", "Skipped"];

function fractionDone({ phase, progress }: ClusterStatus): number {
  return ENDED.includes(phase) || !progress?.total ? 0 : progress.done / progress.total;
}

function overallProgress(status: Status): { share: number; label: string } {
  const { counts, clusters } = status;
  const total = Object.values(counts).reduce((all, amount) => all + amount, 0);
  const progress = total === 1 ? clusters[0]?.progress : undefined;
  if (progress?.total)
    return {
      share: progress.done / progress.total,
      label: `${progress.done} of ${progress.total} ${progressUnit(status)}`,
    };
  const ended = (counts.Succeeded ?? 0) + (counts.Failed ?? 0) + (counts.Skipped ?? 0);
  const partly = clusters.reduce((all, cluster) => all + fractionDone(cluster), 0);
  return { share: total === 0 ? 0 : (ended + partly) / total, label: formatCounts(counts) };
}

function boardRows({ clusters }: Status): (string | undefined)[][] {
  return clusters.flatMap((cluster) => {
    const active = clusters.length === 1 || ["Running", "Blocked", "Failed"].includes(cluster.phase);
    if (!active || cluster.nodes.length === 0) return [[cluster.name, "", "", formatPhase(cluster), cluster.message]];
    return summariseRecipeRows(cluster.nodes).map(({ name, plan, phase, reason, message }) => [
      cluster.name,
      name,
      plan,
      formatPhase({ phase, reason }),
      reason === "Queued" ? "" : message,
    ]);
  });
}

/** A rollout in at most `height` lines: a progress bar, then its nodes, with those blocked or in progress first. */
function formatBoard(status: Status, height: number): string[] {
  const { share, label } = overallProgress(status);
  const filled = Math.round(share * BAR_WIDTH);
  const bar = `[${"#".repeat(filled)}${"-".repeat(BAR_WIDTH - filled)}] ${Math.floor(share * 100)}%  ${label}`;
  const rows = boardRows(status);
  const room = Math.max(0, height - 4);
  return [
    headline(`Upgrade ${status.upgrade}`, status),
    [bar, formatExpectedEnd(status)].filter(Boolean).join("  "),
    ...(rows.length > 0
      ? formatTable(["CLUSTER", "NODE", "PLAN", "PHASE", ""], rows.slice(0, room))
      : [status.message ?? ""]),
    ...(rows.length > room ? [`and ${rows.length - room} more`] : []),
  ];
}

/** Shows rollouts on stderr as they move. */
export interface Display {
  /** It redraws a board, so it needs full statuses even when `progress` reports every change. */
  live: boolean;
  progress(progress: Progress): void;
  /** `hasProgressFeed`: every change is also reported to `progress`. */
  show(statuses: Status[], hasProgressFeed: boolean): void;
  note(text: string): void;
  /** Leaves the terminal ready for other output. */
  end(): void;
}

export interface Terminal {
  columns: number;
  rows: number;
  write(text: string): unknown;
}

const COLOURS = { Succeeded: "green", Failed: "red", Blocked: "yellow", Paused: "yellow", warning: "yellow" } as const;

function withTimestamp(line: string): string {
  return `${formatTimestamp(Date.now())} ${line}`;
}

function truncate(line: string, width: number): string {
  return line.length > width ? `${line.slice(0, Math.max(0, width - 3))}...` : line;
}

function highlight(line: string): string {
  return Object.entries(COLOURS).reduce(
    (text, [word, colour]) =>
      text.replace(new RegExp(`\\b${word}\\b`), styleText(colour, word, { validateStream: false })),
    line,
  );
}

function createDisplay(write: (change: Change) => void): Display {
  const log = new ChangeLog(write, systemClock);
  return {
    live: false,
    progress: (progress) => log.progress(progress),
    show(statuses, hasProgressFeed): void {
      for (const status of statuses) log.status(status, hasProgressFeed);
    },
    note: (text) => log.once(text),
    end(): void {},
  };
}

/** Permanent lines scroll up, and below them a board is redrawn in place. */
export function liveDisplay(terminal: Terminal, colour: boolean): Display {
  let board: string[] = [];
  let drawn = 0;
  const paint = (line: string): string => (colour ? highlight(line) : line);

  function draw(above: string[]): void {
    // A line that wrapped would throw the count of lines off, so wrapping is switched off for the board.
    const lines = board.map((line) => `${paint(truncate(oneLine(line), terminal.columns - 1))}\n`).join("");
    const permanent = above.map((line) => `${paint(withTimestamp(oneLine(line)))}\n`).join("");
    terminal.write(`${drawn > 0 ? `\x1b[${drawn}A` : ""}\r\x1b[J${permanent}\x1b[?7l${lines}\x1b[?7h`);
    drawn = board.length;
  }

  const lines = createDisplay(({ line, permanent }) => permanent && draw([line]));
  return {
    ...lines,
    live: true,
    show(statuses, hasProgressFeed): void {
      lines.show(statuses, hasProgressFeed);
      const height = Math.min(24, terminal.rows - 1);
      const next = statuses
        .flatMap((status) => formatBoard(status, Math.floor(height / statuses.length)))
        .slice(0, height);
      if (String(next) === String(board)) return;
      board = next;
      draw([]);
    },
    end(): void {
      board = [];
      draw([]);
    },
  };
}

/** A live board on a terminal, and otherwise a line for each change. */
export function openDisplay(): Display {
  const { stderr, env } = process;
  const live = stderr.isTTY && env.TERM !== "dumb" && stderr.columns > 0 && stderr.rows > 0;
  return live ? liveDisplay(stderr, !env.NO_COLOR) : createDisplay(({ line }) => say(withTimestamp(oneLine(line))));
}
