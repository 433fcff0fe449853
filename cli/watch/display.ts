import { styleText } from "node:util";
import type { Progress } from "../../shared/handler-context.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { say } from "../output/messages.ts";
import { oneLine } from "../output/table.ts";
import { boardOf } from "./board.ts";
import { type Change, ChangeLog } from "./change-log.ts";

/** Shows rollouts on stderr as they move. */
export interface Display {
  /** It wants every status with its clusters, even when it is told of each change. */
  live: boolean;
  progress(progress: Progress): void;
  /** `told`: `progress` hears of every change. */
  show(statuses: Status[], told: boolean): void;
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

function stamped(line: string): string {
  return `${new Date().toTimeString().slice(0, 8)} ${line}`;
}

function fitted(line: string, width: number): string {
  return line.length > width ? `${line.slice(0, Math.max(0, width - 3))}...` : line;
}

function coloured(line: string): string {
  return Object.entries(COLOURS).reduce(
    (text, [word, colour]) =>
      text.replace(new RegExp(`\\b${word}\\b`), styleText(colour, word, { validateStream: false })),
    line,
  );
}

function displayOver(write: (change: Change) => void): Display {
  const log = new ChangeLog(write, systemClock);
  return {
    live: false,
    progress: (progress) => log.progress(progress),
    show(statuses, told): void {
      for (const status of statuses) log.status(status, told);
    },
    note: (text) => log.once(text),
    end(): void {},
  };
}

/** A line for each change. */
function lineDisplay(): Display {
  return displayOver(({ line }) => say(stamped(oneLine(line))));
}

/** What lasts scrolls up, and below it a board is redrawn in place. */
export function liveDisplay(terminal: Terminal, colour: boolean): Display {
  let board: string[] = [];
  let drawn = 0;
  const paint = (line: string): string => (colour ? coloured(line) : line);

  function draw(above: string[]): void {
    // A line that wrapped would throw the count of lines off, so wrapping is switched off for the board.
    const lines = board.map((line) => `${paint(fitted(oneLine(line), terminal.columns - 1))}\n`).join("");
    const lasting = above.map((line) => `${paint(stamped(oneLine(line)))}\n`).join("");
    terminal.write(`${drawn > 0 ? `\x1b[${drawn}A` : ""}\r\x1b[J${lasting}\x1b[?7l${lines}\x1b[?7h`);
    drawn = board.length;
  }

  const lines = displayOver(({ line, lasting }) => lasting && draw([line]));
  return {
    ...lines,
    live: true,
    show(statuses, told): void {
      lines.show(statuses, told);
      const height = Math.min(24, terminal.rows - 1);
      const next = statuses.flatMap((status) => boardOf(status, Math.floor(height / statuses.length))).slice(0, height);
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

export function openDisplay(): Display {
  const { stderr, env } = process;
  const live = stderr.isTTY && env.TERM !== "dumb" && stderr.columns > 0 && stderr.rows > 0;
  return live ? liveDisplay(stderr, !env.NO_COLOR) : lineDisplay();
}
