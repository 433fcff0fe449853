import { isUtf8 } from "node:buffer";
import { Unreadable } from "./findings.ts";

export interface DecodedText {
  /** With `\n` for every line ending, and no byte order mark. */
  text: string;
  /** Some bytes were not UTF-8, and became U+FFFD. In a comment that does no harm. */
  damaged: boolean;
}

/** UTF-16 shows by its byte order mark or, since a manifest begins in ASCII, by a zero in its first two bytes. */
export function utf16Of(bytes: Buffer): string | undefined {
  const [first, second] = bytes;
  if (second === undefined || bytes.length % 2 !== 0) return undefined;
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return bytes.toString("utf16le");
  if ((first === 0xfe && second === 0xff) || first === 0) return Buffer.from(bytes).swap16().toString("utf16le");
  return undefined;
}

function withPlainLineEnds(text: string): string {
  if (!text.includes("\r")) return text;
  // On code units: replacing millions of matches in a string takes seconds.
  const bytes = Buffer.from(text, "utf16le");
  const units = new Uint16Array(bytes.buffer, bytes.byteOffset, text.length);
  let length = 0;
  for (let index = 0; index < units.length; index++) {
    const unit = units[index] ?? 0;
    if (unit !== 13) units[length++] = unit;
    else if (units[index + 1] !== 10) units[length++] = 10;
  }
  return bytes.toString("utf16le", 0, length * 2);
}

export function decode(bytes: Buffer): DecodedText {
  const wide = utf16Of(bytes);
  const text = wide ?? bytes.toString("utf8");
  if (text.includes("\0")) throw new Unreadable("is not text; save it as YAML or JSON, in UTF-8");
  // Files joined by `cat` keep their marks, each at the start of a line.
  return { text: withPlainLineEnds(text).replaceAll(/^\ufeff+/gm, ""), damaged: wide === undefined && !isUtf8(bytes) };
}
