import { type Document, isNode, isScalar, LineCounter, parseDocument, visit } from "yaml";
import { UserError } from "../../shared/errors.ts";
import { MAX_ALIASES, MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { survey } from "../input/survey.ts";

export type YamlPath = readonly PropertyKey[];

export interface ParsedYaml {
  data: unknown;
  /** `file:line` of that field, or of the nearest one around it that the file has. */
  placeOf(path: YamlPath): string;
}

const JOINED =
  "To use several kubeconfigs, keep each in its own file and name their folder, or list them in KUBECONFIG";

/** The parser's own messages quote the file, and any line of a kubeconfig may be a credential. */
const FAULTS: Record<string, string> = {
  DUPLICATE_KEY: `this key is given twice. ${JOINED}`,
  TAB_AS_INDENT: "this is not valid YAML: indent with spaces, not tabs",
  BAD_INDENT: "this is not valid YAML: check the indentation",
  MISSING_CHAR: "this is not valid YAML: check for an unclosed quote or bracket, or a long line that was wrapped",
};
const OTHER_FAULT =
  "this is not valid YAML: check the indentation, and that no long line was wrapped when it was copied";

interface Located {
  document: Document.Parsed;
  at(offset: number): string;
}

/** Those that are not empty, each parsed only when it is asked for. */
function* documentsIn(text: string, file: string): Generator<Located, undefined> {
  for (const part of guarded(file, () => survey(text, MAX_FILE_BYTES))) {
    const lineCounter = new LineCounter();
    const at = (offset: number): string => `${file}:${part.lineInFile(lineCounter.linePos(offset).line)}`;
    const options = { lineCounter, version: "1.1", prettyErrors: false, logLevel: "error" } as const;
    const document = guarded(file, () => parseDocument(part.text, options));
    const [error] = document.errors;
    if (error) throw new UserError(`${at(error.pos[0])}: ${pastingFault(text) ?? FAULTS[error.code] ?? OTHER_FAULT}.`);
    if (!isScalar(document.contents) || document.contents.value !== null) yield { document, at };
  }
}

export function parseYaml(text: string, file: string): ParsedYaml {
  const [first, second] = documentsIn(text, file);
  if (second) throw new UserError(`${second.at(0)}: a second document begins here. ${JOINED}.`);
  return {
    data: first && guarded(file, () => keepAsWritten(first.document).toJS({ maxAliasCount: MAX_ALIASES })),
    placeOf(path: YamlPath): string {
      for (let length = path.length; first && length > 0; length--) {
        const node = first.document.getIn(path.slice(0, length), true);
        if (isNode(node) && node.range) return first.at(node.range[0]);
      }
      return file;
    },
  };
}

function pastingFault(text: string): string | undefined {
  if (/^```/m.test(text)) return "this is not valid YAML: remove the ``` lines around it";
  if (text.includes("\u00a0")) return "this is not valid YAML: replace the file's non-breaking spaces with plain ones";
  return /^[ \t]*\/\//m.test(text) ? "this is not valid YAML or JSON: remove the // comments" : undefined;
}

function guarded<T>(file: string, parse: () => T): T {
  try {
    return parse();
  } catch {
    throw new UserError(`${file}: its aliases or its nesting cannot be followed. Quote any value that starts with *.`);
  }
}

/** A context named `042` or `no`, or a token of digits, is text. Only an extension's own data keeps YAML's types. */
function keepAsWritten(document: Document): Document {
  visit(document, {
    Pair: (_key, pair) => (isScalar(pair.key) && pair.key.value === "extension" ? visit.SKIP : undefined),
    Scalar(_key, scalar): void {
      const { value, source } = scalar;
      if (value !== null && typeof value !== "symbol" && source !== undefined) scalar.value = source;
    },
  });
  return document;
}
