import { MAX_ALIASES, MAX_NESTING, MAX_RESOURCE_BYTES } from "../../shared/model/limits.ts";
import { nestedTooDeeply, resourceTooLarge, tooManyAliases } from "./past-limits.ts";

export interface DocumentText {
  /** With one short comment in place of each long run of blank lines and comments. */
  text: string;
  /** The file's number for a line of `text`, counted from 1. */
  lineInFile(line: number): number;
  hasAliases: boolean;
}

interface Place {
  at: number;
  line: number;
}

/** Whole lines that hold nothing but spaces and comments. */
interface Padding {
  from: Place;
  to: Place;
}

/** The parser spends as much on a blank line as on a value, and no limit counts those. */
const MAX_PADDING_LINES = 16;

const TAB = 9;
const NEWLINE = 10;
const SPACE = 32;
const HASH = 35;
const COLON = 58;
const BACKSLASH = 92;

/** Also true past the end of the text, where the code is NaN. */
function isBlank(code: number): boolean {
  return !(code > SPACE) && (code === SPACE || code === NEWLINE || code === TAB || Number.isNaN(code));
}

/** One of `,[]{}`. */
function isFlowMark(code: number): boolean {
  return code === 44 || code === 91 || code === 93 || code === 123 || code === 125;
}

function withoutPadding(file: string, start: Place, end: Place, paddings: Padding[]): Omit<DocumentText, "hasAliases"> {
  if (paddings.length === 0) return { text: file.slice(start.at, end.at), lineInFile: (line) => start.line + line - 1 };
  const pieces: string[] = [];
  const lines: number[] = [];
  let kept = start;
  for (const { from, to } of [...paddings, { from: end, to: end }]) {
    pieces.push(file.slice(kept.at, from.at));
    for (let line = kept.line; line <= from.line; line++) lines.push(line);
    kept = to;
  }
  return { text: pieces.join("#\n"), lineInFile: (line) => lines[line - 1] ?? end.line };
}

/**
 * The YAML parser needs about a second for each megabyte, too slow to find a limit at the end of a large file. This
 * pass knows just enough YAML to tell structure from text. Where unsure it counts too little; the tree counts exactly.
 */
class Survey {
  private readonly text: string;
  private readonly maxResourceBytes: number;
  private readonly documents: DocumentText[] = [];
  private at = 0;
  private line = 1;
  private lineStart = 0;
  private aliases = 0;
  private open: { start: Place; aliasesBefore: number; isFlow: boolean; paddings: Padding[] } | undefined;
  /** Where the latest token ended. */
  private tokenEnd = { at: 0, line: 1 };
  /** The columns of the open block collections. */
  private columns: number[] = [];
  private flowDepth = 0;
  /** Where the latest node on this line began: that is a map's column if a colon follows. */
  private nodeColumn: number | undefined;
  /** The latest scalar, if it is short enough to be a key that matters here. */
  private word = "";
  /** The latest token was a plain scalar between brackets, which may go on in the next line. */
  private mayContinue = false;
  /** While in a List's items: how they begin, once the first has shown it. */
  private items: { place?: number } | undefined;
  private resource = { line: 1, size: 0, hasKind: false };

  constructor(text: string, maxResourceBytes: number) {
    this.text = text;
    this.maxResourceBytes = maxResourceBytes;
  }

  run(): DocumentText[] {
    while (this.at < this.text.length) {
      const code = this.text.charCodeAt(this.at);
      if (code === NEWLINE) this.newLine();
      else if (code === SPACE || code === TAB) this.at++;
      else if (code === HASH || (this.at === this.lineStart && !this.open && this.text[this.at] === "%"))
        this.skipLine();
      else if (this.atMarker()) this.endDocument(3);
      else this.token();
    }
    this.endDocument(0);
    return this.documents;
  }

  private newLine(): void {
    this.lineStart = ++this.at;
    this.line++;
    this.nodeColumn = undefined;
  }

  private skipLine(): void {
    const end = this.text.indexOf("\n", this.at);
    this.at = end < 0 ? this.text.length : end;
  }

  private atMarker(): boolean {
    const { text, at } = this;
    if (at !== this.lineStart || !isBlank(text.charCodeAt(at + 3))) return false;
    return text.startsWith("---", at) || text.startsWith("...", at);
  }

  /** Notes the lines between the latest token and this one, if they are many. */
  private notePadding(): void {
    const { at, line } = this.tokenEnd;
    if (this.line - line <= MAX_PADDING_LINES) return;
    const from = { at: this.text.indexOf("\n", at) + 1, line: line + 1 };
    this.open?.paddings.push({ from, to: { at: this.lineStart, line: this.line } });
  }

  private endDocument(markerLength: number): void {
    if (this.open) {
      this.notePadding();
      const { start, paddings, aliasesBefore } = this.open;
      this.documents.push({
        ...withoutPadding(this.text, start, { at: this.at, line: this.line }, paddings),
        hasAliases: this.aliases > aliasesBefore,
      });
      this.columns = [];
    }
    this.open = undefined;
    this.flowDepth = 0;
    this.items = undefined;
    this.mayContinue = false;
    this.at += markerLength;
  }

  private token(): void {
    const start = this.at;
    const mark = this.text[start];
    // JSON objects may follow one another with nothing between them, as `jq` prints them.
    if (mark === "{" && this.open?.isFlow && this.flowDepth === 0 && this.columns.length === 0) this.endDocument(0);
    if (!this.open) {
      const indented = this.text.slice(this.lineStart, start).trim() === "";
      this.tokenEnd = { at: indented ? this.lineStart : start, line: this.line };
      this.open = { start: this.tokenEnd, aliasesBefore: this.aliases, isFlow: mark === "{", paddings: [] };
      this.resource = { line: this.line, size: 0, hasKind: false };
    }
    const column = start - this.lineStart;
    const inFlow = this.flowDepth > 0;
    const alone = isBlank(this.text.charCodeAt(start + 1));
    const continues = this.mayContinue && !isFlowMark(this.text.charCodeAt(start));
    this.mayContinue = false;
    // Inside a scalar, blank lines are text.
    if (continues) this.count(this.line - this.tokenEnd.line);
    else this.notePadding();
    if (mark === ":" && (alone || (inFlow && !continues))) this.key(column);
    else if (continues) this.plain();
    else if ((mark === "-" || mark === "?") && alone) this.entry(column);
    else {
      this.nodeColumn ??= column;
      if (isFlowMark(this.text.charCodeAt(start))) this.flowMark(mark);
      else if (mark === '"' || mark === "'") this.quoted();
      else if (mark === "*" || mark === "&" || mark === "!") this.property(mark);
      else if ((mark === "|" || mark === ">") && !inFlow) this.blockScalar();
      else this.plain();
    }
    this.tokenEnd = { at: this.at, line: this.line };
    if (this.columns.length + this.flowDepth > MAX_NESTING) throw nestedTooDeeply(this.line);
  }

  private count(characters: number): void {
    this.resource.size += characters;
    if (this.resource.size > this.maxResourceBytes) throw resourceTooLarge(this.resource.line);
  }

  private step(): void {
    this.at++;
    this.count(1);
  }

  private openBlock(column: number): void {
    if (this.flowDepth > 0) return;
    while ((this.columns.at(-1) ?? -1) >= column) this.columns.pop();
    this.columns.push(column);
    this.nodeColumn = undefined;
  }

  private key(column: number): void {
    this.openBlock(this.nodeColumn ?? column);
    if (this.columns.length + this.flowDepth === 1) this.items = this.word === "items" ? {} : undefined;
    if (this.word === "kind" || this.word === "metadata") this.resource.hasKind = true;
    this.step();
  }

  private entry(column: number): void {
    this.openBlock(column);
    this.nextItem(column);
    this.step();
  }

  /** Each item of a List is a resource of its own. `place` is a dash's column or, below zero, a brace's depth. */
  private nextItem(place: number): void {
    if (!this.items) return;
    this.items.place ??= place;
    if (place !== this.items.place || !this.resource.hasKind) return;
    this.resource = { line: this.line, size: 0, hasKind: false };
  }

  private flowMark(mark: string | undefined): void {
    if (mark === "{") this.nextItem(-1 - this.flowDepth);
    if (mark === "{" || mark === "[") this.flowDepth++;
    else if (mark !== "," && this.flowDepth > 0) this.flowDepth--;
    this.step();
  }

  private property(mark: string): void {
    if (mark === "*" && ++this.aliases > MAX_ALIASES) throw tooManyAliases(this.line);
    do this.step();
    while (!isBlank(this.text.charCodeAt(this.at)) && !isFlowMark(this.text.charCodeAt(this.at)));
  }

  private quoted(): void {
    const { text } = this;
    const start = this.at++;
    const quote = text.charCodeAt(start);
    while (this.at < text.length && !this.atMarker()) {
      const code = text.charCodeAt(this.at);
      this.count(1);
      if (code === NEWLINE) this.newLine();
      else this.at++;
      if (code === quote) break;
      if (code === BACKSLASH && text[start] === '"' && text.charCodeAt(this.at) !== NEWLINE) this.at++;
    }
    this.word = this.at - start <= 10 ? text.slice(start + 1, this.at - 1) : "";
  }

  private plain(): void {
    const { text, at: start } = this;
    const inFlow = this.flowDepth > 0;
    let end = start + 1;
    for (; end < text.length; end++) {
      const code = text.charCodeAt(end);
      if (code === NEWLINE || (inFlow && isFlowMark(code))) break;
      if (code === COLON && isBlank(text.charCodeAt(end + 1))) break;
      if (code === HASH && isBlank(text.charCodeAt(end - 1))) break;
    }
    this.at = end;
    this.word = end - start <= 8 ? text.slice(start, end) : "";
    // With the quotes that it has in JSON.
    this.count(end - start + 2);
    this.mayContinue = inFlow;
    if (!inFlow && text.charCodeAt(end) === NEWLINE) this.skipDeeperLines("plain");
  }

  private blockScalar(): void {
    const keepsBlankLines = /^.\d?\+/.test(this.text.slice(this.at, this.at + 3));
    this.skipLine();
    this.count(1);
    this.skipDeeperLines(keepsBlankLines ? "keeping" : "block");
  }

  /**
   * The lines that continue a scalar are those indented past its parent. In a plain one, a comment ends it. Blank lines
   * belong to it only if more of it follows.
   */
  private skipDeeperLines(style: "plain" | "block" | "keeping"): void {
    const { text } = this;
    const parent = this.columns.at(-1) ?? -1;
    let end = { at: this.at, line: this.line, lineStart: this.lineStart };
    while (this.at < text.length) {
      this.newLine();
      while (text.charCodeAt(this.at) === SPACE) this.at++;
      const isDeeper = this.at - this.lineStart > parent;
      while (style === "plain" && isBlank(text.charCodeAt(this.at)) && !this.atLineEnd()) this.at++;
      const start = this.at;
      if (this.atLineEnd()) {
        if (style === "plain" || (style === "block" && !isDeeper)) continue;
      } else if (!isDeeper || this.atMarker() || (style === "plain" && text.charCodeAt(start) === HASH)) break;
      this.skipLine();
      this.count(this.at - start + this.line - end.line);
      end = { at: this.at, line: this.line, lineStart: this.lineStart };
    }
    ({ at: this.at, line: this.line, lineStart: this.lineStart } = end);
  }

  private atLineEnd(): boolean {
    return this.at >= this.text.length || this.text.charCodeAt(this.at) === NEWLINE;
  }
}

/** Splits a file into its documents, leaving out empty ones, and refuses what is plainly past a limit. */
export function survey(text: string, maxResourceBytes = MAX_RESOURCE_BYTES): DocumentText[] {
  return new Survey(text, maxResourceBytes).run();
}
