import { MASK, maskUrls, maskValues, namesCredential } from "./mask.ts";

// Finds the values of a Secret that a log must not show. Its files come in any format, often a broken one, so patterns find the values
// and no parser has to accept the file.

export const MAX_LOG_LINES = 20;
const MAX_LINE_LENGTH = 500;
const SHORTEST_VALUE = 4;
/** A file in a file, such as a Docker config's `auth` in a manifest. */
const MAX_DEPTH = 3;

const SWITCH = /^(?:true|false|yes|no|on|off|null|none|[01])$/i;
const COMMON_WORD =
  /^(?:root|admin|default|enabled|disabled|localhost|production|staging|https?|info|debug|error|then|else|done|esac)$/i;
/** Punctuation, as the `|` of YAML, or the name of a variable. */
const NO_VALUE = /^(?:\W{0,3}|\$\{\w+\}|\$\(\w+\)|\$[A-Z_]+)$/;
const SHORT_WORD_OR_NUMBER = /^(?:[A-Z]?[a-z]{1,6}|\d{1,5})$/;

const QUOTED = /"(?:[^"\\]|\\.){0,8192}"|'(?:[^']|''|'\\''){0,8192}'/g;
/** A line of a shell, env, ini, properties, YAML or TOML file. */
const ASSIGNMENT = /^(?:(?:export|set|local|readonly|declare -\w+|-) +)?["']?([\w./@-]{1,200})["']?\s*[=:]\s*(.+)$/;
/** The name before a value, anywhere in a line: `a=`, `"a":`, `a =>`, `'a',`, `<a>`, or `a ` as in netrc and on a command line. */
const NAME = /(?<![\w.-])([\w.-]{1,200})(["']?[ \t]{0,80}(?:=>|[=:])[ \t]*|', ?|>|[ \t]+)/g;
const NAME_BEFORE_SPACE = /(?:password|passwd|passphrase|pass|[_-]pw|token|secret|key|bearer|basic|^-u|^--user)$/i;
const VALUE = new RegExp(`${QUOTED.source}|[^\\s"'<]{1,2048}`, "y");
/** Whatever the syntax around it: small letters, capitals and digits in one word, or a long run of letters and digits. */
const GENERATED = /^(?:(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{8,}|(?=.*[a-z])(?=.*\d)[a-z\d]{16,})$/;
/** What formats put around a value: YAML's anchors and tags, a shell's `$'…'` and `${NAME:-…}`, and XML's CDATA. */
const WRAPPED = /^(?:[&!]\S+ +)+(.+)|^\$('.*)|\$\{\w+:?[-=]([^}]{1,2048})\}|<!\[CDATA\[(.{1,2048}?)\]\]>/g;
/** As in a database's address, which has no scheme, and in a URL whose password is not percent-encoded. */
const LOGIN = /(?:^|[\s"'=]|:\/\/)[\w.-]{1,200}:(?!\/\/|\d+\/)([^\s"'@]{1,200})@(?!sha256:)/g;
const URL_PARTS = /[a-z0-9]:\/\/(?:([^\s/?#"]+)@)?[^\s?"']*(?:\?([^\s"']*))?/gi;

interface Found {
  value: string;
  /** Its name says that it is a credential, so it is masked however ordinary it looks. */
  credential: boolean;
}

function unescaped(text: string): string[] {
  const plain = text.replaceAll(/\\(.)/g, "$1");
  try {
    return [plain, String(JSON.parse(`"${text}"`))];
  } catch {
    return [plain];
  }
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** What a program may make of a written value, since each format has its own quotes, comments and separators. */
function possibleValues(written: string): string[] {
  const quoted = [...written.matchAll(QUOTED)].flatMap(([text]) => {
    const inner = text.slice(1, -1);
    return text.startsWith('"') ? [inner, ...unescaped(inner)] : inner.replaceAll(/'\\''|''/g, "'");
  });
  if (/^["'[{]/.test(written) && quoted.length > 0) return quoted;
  return [written, ...unescaped(written), ...[/\s[#;]/, /[,;&)}\]]/].map((end) => written.split(end, 1)[0] ?? "")];
}

function unwrapped(text: string): string[] {
  return [...text.matchAll(WRAPPED)].flatMap(([, ...inner]) => possibleValues(inner.join("")));
}

/** The items of YAML's `[a, b]` and the values of its `{a: b}`, which need no quotes. */
function inFlow(written: string): string[] {
  if (!/^[[{]/.test(written)) return [];
  return written
    .split(/[[\]{},]/)
    .flatMap((item) => (/["']/.test(item) ? [] : item.replace(/^\s*[\w.-]+:(?:\s|$)/, "")));
}

/** The password of `user:password`, and the last field of a line of `.pgpass`. */
function passwordsIn(login: string): string[] {
  if (!login.includes(":") || /\s|:\/\//.test(login)) return [];
  return [login.slice(login.indexOf(":") + 1), login.slice(login.lastIndexOf(":") + 1)];
}

function named(name: string, values: string[]): Found[] {
  return values.map((value) => ({ value: value.trim(), credential: namesCredential(name) }));
}

function inUrls(text: string): Found[] {
  return [...text.matchAll(URL_PARTS)].flatMap(([, login = "", query = ""]) => [
    ...named(
      "password",
      [login, ...passwordsIn(login)].flatMap((part) => [part, percentDecoded(part)]),
    ),
    ...query.split("&").flatMap((pair) => {
      const value = pair.slice(pair.indexOf("=") + 1);
      return named(pair.split("=", 1)[0] ?? "", [value, percentDecoded(value)]);
    }),
  ]);
}

function afterNames(line: string): Found[] {
  return [...line.matchAll(NAME)].flatMap(({ 0: whole, 1: name = "", 2: separator = "", index }) => {
    const spaced = separator.trim() === "";
    if (spaced ? !NAME_BEFORE_SPACE.test(name) : !namesCredential(name) && !/^[">=]/.test(separator)) return [];
    VALUE.lastIndex = index + whole.length;
    const written = VALUE.exec(line)?.[0] ?? "";
    // After a space it may be prose, as in "the token is missing".
    return /^[[{]/.test(written) ? [] : named(spaced ? "" : name, possibleValues(written));
  });
}

function inLine(line: string): Found[] {
  const [, name = "", assigned] = ASSIGNMENT.exec(line) ?? [];
  const item = /^(?:- +|(?=["'[{]))(.+)$/.exec(line)?.[1];
  const netrc = /(?:^|\s)password\s+(\S+)$/.exec(line)?.[1];
  // MySQL's clients take it with no space.
  const attached = /\s-p([^\s"']+)/.exec(line)?.[1];
  return [
    ...named("", attached === undefined ? [] : [attached]),
    ...named(name, assigned === undefined || assigned.startsWith("//") ? [] : possibleValues(assigned)),
    ...named(name, unwrapped(assigned ?? line)),
    ...named(name, inFlow(assigned ?? item ?? "")),
    ...named(
      "",
      line.split(/[\s"'`,;:=@/()<>[\]{}]+/).filter((word) => GENERATED.test(word)),
    ),
    ...named(
      "password",
      [...line.matchAll(LOGIN)].map(([, password = ""]) => password),
    ),
    ...named("", assigned === undefined && item !== undefined ? itemsIn(item) : []),
    ...named("password", netrc === undefined ? [] : [netrc]),
    ...named("", passwordsIn(line)),
    ...afterNames(line),
    ...inUrls(line),
  ];
}

/** Of a list, or of JSON on one line, whose names are no secret. */
function itemsIn(text: string): string[] {
  return possibleValues(text.replaceAll(/"[\w./-]{1,200}"\s*:/g, ""));
}

function isBinary(line: string): boolean {
  return /[^\P{Cc}\s]/u.test(line);
}

function textInBase64(value: string): string[] {
  if (!/^[\w+/-]{8,}={0,2}$/.test(value)) return [];
  const text = Buffer.from(value, "base64").toString();
  return isBinary(text) || text.includes("\uFFFD") ? [] : [text.trim()];
}

function isWorthMasking({ value, credential }: Found): boolean {
  if (SWITCH.test(value) || NO_VALUE.test(value)) return false;
  return (
    credential || (value.length >= SHORTEST_VALUE && !COMMON_WORD.test(value) && !SHORT_WORD_OR_NUMBER.test(value))
  );
}

function isCommonplace(text: string): boolean {
  return text.length < SHORTEST_VALUE || SWITCH.test(text) || COMMON_WORD.test(text);
}

function valuesInFile(text: string, depth = 1): string[] {
  const lines = text.split("\n").flatMap((line) => (isBinary(line) ? [] : line.trim()));
  const inner = [...new Set(lines.flatMap(inLine).flatMap((found) => (isWorthMasking(found) ? found.value : [])))];
  const passwords = named("", inner.flatMap(passwordsIn)).flatMap((found) =>
    isWorthMasking(found) ? found.value : [],
  );
  const files = [...inner.filter((value) => /[\n"]/.test(value)), ...[text, ...inner].flatMap(textInBase64)];
  return [
    ...lines.filter((line) => !isCommonplace(line)),
    ...inner,
    ...passwords,
    ...(depth < MAX_DEPTH ? files.flatMap((file) => valuesInFile(file, depth + 1)) : []),
  ];
}

/** Inside a longer text, such as a Basic header, a value's base64 depends on its offset. These parts of it do not. */
function base64Of(value: string): string[] {
  const bytes = Buffer.from(value);
  const parts = [0, 1, 2].map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)));
  return [bytes, ...parts.filter(({ length }) => length >= 6)].map((part) => part.toString("base64"));
}

function encodingsOf(value: string): string[] {
  // Through UTF-8, since half a surrogate pair cannot be percent-encoded.
  const encoded = encodeURIComponent(Buffer.from(value).toString());
  const formEncoded = new URLSearchParams({ "": value }).toString().slice(1);
  const shellQuoted = value.replaceAll("'", "'\\''");
  return [value, encoded, formEncoded, JSON.stringify(value).slice(1, -1), shellQuoted, ...base64Of(value)];
}

/** Each value of these Secrets, and the values inside those that are files, in the spellings that programs print. */
export function valuesOfSecrets(secrets: { data: Record<string, string> }[]): Set<string> {
  const entries = secrets.flatMap(({ data }) => Object.entries(data));
  return new Set(
    entries.flatMap(([name, base64]) => {
      const text = Buffer.from(base64, "base64").toString().trim();
      if (text === "" || SWITCH.test(text) || (isCommonplace(text) && !namesCredential(name))) return [];
      return [base64, ...[...new Set([text, ...valuesInFile(text)])].flatMap(encodingsOf)];
    }),
  );
}

/** The logins and the queries' values of the URLs in a text. */
export function valuesInUrls(text: string): Set<string> {
  return new Set(inUrls(text).flatMap((found) => (isWorthMasking(found) ? encodingsOf(found.value) : [])));
}

/** The length of the longest start of `next` that `text` ends with. */
function overlap(text: string, next: string): number {
  const start = next.slice(0, SHORTEST_VALUE);
  let at = start.length < SHORTEST_VALUE ? -1 : text.indexOf(start, text.length - next.length);
  while (at >= 0 && !next.startsWith(text.slice(at))) at = text.indexOf(start, at + 1);
  return at < 0 ? 0 : text.length - at;
}

/** A line that was cut before it got here, or masked with other values, may hold what that left of one of these. */
function maskPieces(line: string, values: Set<string>): string {
  const parts = line.split(MASK);
  const left = parts.map((part, index) => {
    const last = index === parts.length - 1;
    let [start, end] = [0, 0];
    for (const value of part.length < SHORTEST_VALUE ? [] : values) {
      if (index > 0) start = Math.max(start, overlap(value, part));
      if (!last || line.length === MAX_LINE_LENGTH) end = Math.max(end, overlap(part, value));
    }
    return part.slice(start, part.length - end) + (last && end > 0 ? MASK : "");
  });
  return left.join(MASK);
}

/** For lines that `maskLog` has given, here or in an agent of any version. */
export function remaskLog(lines: string[], values: Set<string>): string[] {
  return maskLog(lines.map((line) => maskPieces(line, values)).join("\n"), values);
}

/** The last lines of a pod's output. It is masked before it is cut, since half a value would not be recognised. */
export function maskLog(output: string, values: Set<string>): string[] {
  if (output === "") return [];
  const lines = maskUrls(maskValues(output, values)).split(/\r?\n/);
  return lines.slice(-MAX_LOG_LINES).map((line) => line.slice(0, MAX_LINE_LENGTH));
}
