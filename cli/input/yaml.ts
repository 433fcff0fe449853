import {
  Composer,
  CST,
  type Document,
  type DocumentOptions,
  Lexer,
  LineCounter,
  Parser,
  type SchemaOptions,
} from "yaml";
import {
  MAX_ALIASES,
  MAX_FILE_RESOURCES,
  MAX_NESTING,
  MAX_RESOURCE_BYTES,
  MAX_YAML_COLLECTIONS,
  MAX_YAML_TOKENS,
} from "../../shared/model/limits.ts";
import { LimitExceeded, Unreadable } from "./findings.ts";

// Runs the yaml library's three stages (Lexer, Parser, Composer) one token at a time. Its `parseAllDocuments` would
// build the whole file in memory before any limit could be checked.

export interface YamlDocument {
  /** `errors` has the first syntax error of each kind, except repeated keys: that check takes quadratic time. */
  document: Document.Parsed;
  /** The document's own text, and the line of the file on which that starts. */
  source: string;
  firstLine: number;
  /** The line of the file for an offset in `document`. */
  lineAt(offset: number): number;
}

interface Token {
  source: string;
  /** Null for a scalar's text. */
  type: CST.TokenType | null;
  offset: number;
}

/** The lexer emits these as signals to the parser. They take no room in the text. */
const SIGNALS = new Set<Token["type"]>(["doc-mode", "flow-error-end", "scalar"]);
/** Within this many tokens, a first resource that is too large has been refused with its own, more precise message. */
const COUNT_AHEAD_AFTER = MAX_RESOURCE_BYTES + 1000;

function countOf(character: string, text: string): number {
  let count = 0;
  for (let index = 0; index < text.length; index++) if (text[index] === character) count++;
  return count;
}

/** Lexing is several times faster than parsing, so a file that is too large is refused before the slow part. */
function checkTokenCount(text: string): void {
  if (text.length <= MAX_YAML_TOKENS) return;
  let count = 0;
  for (const source of new Lexer().lex(text)) {
    if (source !== CST.SCALAR && !source.startsWith(" ") && ++count > MAX_YAML_TOKENS)
      throw new LimitExceeded("tokens");
  }
}

function* tokenize(text: string): Generator<Token> {
  let offset = 0;
  let type: Token["type"] = null;
  let seen = 0;
  for (const source of new Lexer().lex(text)) {
    const previous: Token["type"] = type;
    type = previous === "scalar" ? null : CST.tokenType(source);
    yield { source, type, offset };
    if (SIGNALS.has(type)) continue;
    offset += source.length;
    // Spaces and the end of a line add nothing to a resource's size. Blank lines count, so that a file of them is checked.
    const isFree = type === "space" || (type === "newline" && previous !== "newline" && previous !== "space");
    if (!isFree && ++seen === COUNT_AHEAD_AFTER) checkTokenCount(text);
  }
}

/** The parser keeps every comment and blank line, and some runs of them take it quadratic time. */
function* withoutBlankLines(tokens: Iterable<Token>): Generator<Token> {
  // The last line break, and the indentation after it.
  let lineBreak: Token[] = [];
  for (const token of tokens) {
    if (token.type === "comment") continue;
    if (token.type === "newline") lineBreak = [token];
    else if (token.type === "space" && lineBreak.length > 0) lineBreak.push(token);
    else {
      if (lineBreak.length > 0) yield* lineBreak.splice(0);
      yield token;
    }
  }
  yield* lineBreak;
}

/** The item of a List (under `items`, or in a top-level array) that the parser is in. Each is a resource of its own. */
function openListItem([, root, second, third]: CST.Token[]): CST.Token | undefined {
  if (!CST.isCollection(root)) return undefined;
  const isArray = root.type === "block-seq" || (root.type === "flow-collection" && root.start.source === "[");
  const key = root.items.at(-1)?.key;
  const item = isArray ? second : CST.isScalar(key) && /^["']?items["']?$/.test(key.source) ? third : undefined;
  return CST.isCollection(item) ? item : undefined;
}

/** Returns a check to run after each token. Sizes here are estimates from below; the exact ones are checked later. */
function limitChecker(
  parser: Parser,
  maxResourceBytes: number,
  lineAt: (fileOffset: number) => number,
): (token: Token) => void {
  let aliases = 0;
  let resources = 0;
  let collections = 0;
  let newestCollectionAt = -1;
  let document: CST.Token | undefined;
  let item: CST.Token | undefined;
  let resource = { offset: 0, size: 0 };
  return ({ source, type, offset }) => {
    if (type === "space" || type === "newline" || type === "doc-start" || SIGNALS.has(type)) return;
    const { stack } = parser;
    if (type === "alias" && ++aliases > MAX_ALIASES) throw new LimitExceeded("aliases", lineAt(offset));
    if (CST.isCollection(stack[MAX_NESTING + 1])) throw new LimitExceeded("nesting", lineAt(offset));
    const innermost = stack.at(-1);
    if (CST.isCollection(innermost) && innermost.offset > newestCollectionAt) {
      if (++collections > MAX_YAML_COLLECTIONS) throw new LimitExceeded("collections", lineAt(offset));
      newestCollectionAt = innermost.offset;
    }
    const openItem = openListItem(stack) ?? item;
    if (stack[0] !== document || openItem !== item) {
      if (++resources > MAX_FILE_RESOURCES) throw new LimitExceeded("resources", lineAt(offset));
      [document, item, resource] = [stack[0], openItem, { offset, size: 0 }];
    }
    resource.size += source.length - countOf(" ", source);
    if (resource.size > maxResourceBytes) throw new LimitExceeded("resourceSize", lineAt(resource.offset));
  };
}

/** JSON objects may follow one another with no `---` between them, as `jq` prints them. */
function isAfterJsonObject([document, open]: CST.Token[]): boolean {
  const root = open ?? (document?.type === "document" ? document.value : undefined);
  return root?.type === "flow-collection" && root.end[0]?.type === "flow-map-end";
}

/** A document can have millions of faults, and the library has no option to stop it from making an Error of each. */
function keepFirstErrors(composer: Composer): void {
  const record: (...fault: unknown[]) => void = Reflect.get(composer, "onError");
  const [errors, warnings] = [new Set<string>(), new Set<string>()];
  Reflect.set(composer, "onError", (source: unknown, code: string, message: string, isWarning?: boolean): void => {
    const seen = isWarning ? warnings : errors;
    if (!seen.has(code)) record(source, code, message, isWarning);
    seen.add(code);
  });
}

/** Returns nothing for an empty document. */
function compose(parsed: CST.Token[], options: DocumentOptions & SchemaOptions): Document.Parsed | undefined {
  const content = parsed.filter((token) => token.type === "error" || (token.type === "document" && token.value));
  if (content.length === 0) return undefined;
  const composer = new Composer({ ...options, uniqueKeys: false });
  keepFirstErrors(composer);
  // Each stray token still becomes an Error, and most of that time goes into stack traces.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    const [document] = composer.compose(content, true);
    return document;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Parses each document that is not empty, when it is asked for. Throws `Unreadable` for the file as a whole. */
export function* parseDocuments(
  fileText: string,
  maxResourceBytes: number,
  options: DocumentOptions & SchemaOptions,
): Generator<YamlDocument, undefined> {
  // Each is a line break, and replacing millions of them takes seconds.
  if (fileText.includes("\r") && countOf("\r", fileText) > MAX_YAML_TOKENS) throw new LimitExceeded("tokens");
  // YAML allows a lone CR as a line break and a byte order mark before each document, and the library does not.
  const text = fileText.replaceAll(/\r\n?/g, "\n").replaceAll(/^\ufeff+/gm, "");
  if (text.includes("\0")) {
    const line = countOf("\n", text.slice(0, text.indexOf("\0"))) + 1;
    throw new Unreadable("is not text, since it has a zero byte; save it as YAML or JSON, in UTF-8", line);
  }

  const lines = new LineCounter();
  let nextLine = 0;
  function lineInFile(offset: number): number {
    // Only as far as needed, since the rest of the file may be refused unread.
    for (; nextLine <= offset; nextLine = text.indexOf("\n", nextLine) + 1 || Infinity) lines.addNewLine(nextLine);
    return lines.linePos(offset).line;
  }
  // The parser's offsets leave out the tokens that it was not given. From each gap on, they are short by `shifts[gap]`.
  const gaps = new LineCounter();
  const shifts = [0];
  const lineAt = (offset: number): number => lineInFile(offset + (shifts[gaps.linePos(offset).line] ?? 0));

  const parser = new Parser();
  const checkLimits = limitChecker(parser, maxResourceBytes, lineInFile);
  let parsed: CST.Token[] = [];
  let start = 0;
  function* endDocument(end: number): Generator<YamlDocument> {
    const document = compose([...parsed, ...parser.end()], options);
    if (document) yield { document, source: text.slice(start, end), firstLine: lineInFile(start), lineAt };
    [parsed, start] = [[], end];
  }

  for (const token of withoutBlankLines(tokenize(text))) {
    const { source, type, offset } = token;
    const startsJson = type === "flow-map-start" && isAfterJsonObject(parser.stack);
    if (startsJson || type === "doc-start" || type === "doc-end") yield* endDocument(offset);
    if (type === "doc-end") continue;
    if (offset - parser.offset !== shifts.at(-1)) {
      gaps.addNewLine(parser.offset);
      shifts.push(offset - parser.offset);
    }
    if (startsJson) parsed.push(...parser.next(CST.DOCUMENT));
    for (const finished of parser.next(source)) parsed.push(finished);
    checkLimits(token);
  }
  yield* endDocument(text.length);
}
