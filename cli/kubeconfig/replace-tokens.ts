import { isUtf8 } from "node:buffer";
import { isNode, isScalar, type Pair, parseDocument, visit, type YAMLMap } from "yaml";
import { utf16Of } from "../input/decode.ts";

interface Tokens {
  idToken?: string;
  refreshToken?: string;
}

type Edit = [start: number, end: number, text: string];

/** Reads as text without quotes. */
const PLAIN = /^[a-z][\w./-]{7,}$/i;

function pairIn(map: YAMLMap, name: string): Pair | undefined {
  return map.items.find(({ key }) => isScalar(key) && key.value === name);
}

function editsOf(text: string, map: YAMLMap, tokens: Tokens): Edit[] {
  return Object.entries({ "id-token": tokens.idToken, "refresh-token": tokens.refreshToken }).flatMap(
    ([name, token]): Edit[] => {
      const own = pairIn(map, name);
      const { key, value } = own ?? pairIn(map, "refresh-token") ?? {};
      if (!token || !isScalar(key) || !key.range || !isNode(value) || !value.range) return [];
      const spelt = (word: string): string => (key.type === "PLAIN" && PLAIN.test(word) ? word : JSON.stringify(word));
      const [start, end] = key.range;
      if (own) return [[end, end + text.slice(end, value.range[1]).trimEnd().length, `: ${spelt(token)}`]];
      const separator = map.flow ? ", " : /\r?\n *$/.exec(text.slice(0, start))?.[0];
      return [[start, start, `${spelt(name)}: ${spelt(token)}${separator}`]];
    },
  );
}

function replaceInText(text: string, spent: string, tokens: Tokens): string {
  const edits: Edit[] = [];
  visit(parseDocument(text, { schema: "failsafe" }), {
    Map(_key, map): void {
      if (map.get("refresh-token") === spent) edits.push(...editsOf(text, map, tokens));
    },
  });
  return edits
    .sort(([a], [b]) => b - a)
    .reduce((result, [start, end, put]) => result.slice(0, start) + put + result.slice(end), text);
}

/** Gives `tokens` to each user whose refresh token is `spent`. The rest stays byte for byte, in YAML and JSON alike. */
export function replaceTokens(bytes: Buffer, spent: string, tokens: Tokens): Buffer {
  const wide = utf16Of(bytes);
  const narrow = isUtf8(bytes) ? "utf8" : "latin1";
  const text = replaceInText(wide ?? bytes.toString(narrow), spent, tokens);
  if (wide === undefined) return Buffer.from(text, narrow);
  const littleEndian = Buffer.from(text, "utf16le");
  return bytes[0] === 0xfe || bytes[0] === 0 ? littleEndian.swap16() : littleEndian;
}
