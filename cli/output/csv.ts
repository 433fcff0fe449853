import { isDate } from "../../shared/model/calendar.ts";
import { plainText } from "./print.ts";

/** Without it Excel reads the file in the system's code page. */
export const BYTE_ORDER_MARK = "\ufeff";

/**
 * Where a formula could begin. Spreadsheets skip blanks before one, and take the full-width signs too. One that is set
 * to split at semicolons or tabs does not see our quotes, so a cell may also begin after those, or after a line break.
 */
const FORMULA = /(?<=^|[;\t\n])(?=[\s\p{Cf}"]*[=+\-@＝＋－＠])/gu;
const NUMBER_OR_DATE = /^[\d.][\d.,:/ eE+-]*$/;

/** Such as 1.30 or 0042, which would be shown as 1.3 and 42. */
function wouldBeConverted(text: string): boolean {
  return NUMBER_OR_DATE.test(text) && !/^(0|[1-9]\d{0,10})$/.test(text) && !isDate(text);
}

function field(value: string | undefined): string {
  const text = plainText(value ?? "").replaceAll(FORMULA, "'");
  const kept = wouldBeConverted(text) ? `'${text}` : text;
  return /[\s",;]/.test(kept) ? `"${kept.replaceAll('"', '""')}"` : kept;
}

/** A line of RFC 4180. An apostrophe goes before whatever a spreadsheet would not leave as text. */
export function csvLine(cells: (string | undefined)[]): string {
  return `${cells.map(field).join(",")}\r\n`;
}
