import type { Terminal } from "../../../cli/watch/display.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: reading them is the job
const TOKEN = /\x1b\[([?\d;]*)([A-Za-z])|[\s\S]/gu;

/** Obeys the few sequences that a display needs, and throws on any other. */
export class FakeTerminal implements Terminal {
  readonly columns: number;
  readonly rows: number;
  written = "";
  wraps = true;
  #lines = [""];
  #row = 0;
  /** The first line that has not scrolled out of the cursor's reach. */
  #top = 0;

  constructor(columns = 120, rows = 40) {
    this.columns = columns;
    this.rows = rows;
  }

  /** With those that have scrolled away. */
  get lines(): string[] {
    return this.#lines.slice(0, -1);
  }

  write(text: string): void {
    this.written += text;
    for (const [token, argument = "", command] of text.matchAll(TOKEN)) {
      if (command === "A") this.#row = Math.max(this.#top, this.#row - Number(argument));
      else if (command === "J" && argument === "") this.#lines = [...this.#lines.slice(0, this.#row), ""];
      else if (argument === "?7") this.wraps = command === "h";
      else if (token === "\n") this.#lineFeed();
      else if (!/\p{Cc}/u.test(token)) this.#put(token);
      else if (command !== "m" && token !== "\r") throw new Error(`The terminal was sent ${JSON.stringify(token)}`);
    }
  }

  #lineFeed(): void {
    this.#lines[++this.#row] ??= "";
    this.#top = Math.max(this.#top, this.#row - this.rows + 1);
  }

  #put(character: string): void {
    const full = (this.#lines[this.#row] ?? "").length >= this.columns;
    if (full && !this.wraps) return;
    if (full) this.#lineFeed();
    this.#lines[this.#row] += character;
  }
}
