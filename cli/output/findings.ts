import type { CommonTrait, Coverage } from "../../shared/model/api/findings.ts";
import { count } from "../../shared/text/wording.ts";

export const MAX_UNCOVERED = 8;

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? ["", title, ...lines.map((line) => `  ${line}`)] : [];
}

export function formatCoverage(coverage: Coverage | undefined): string[] {
  const { uncovered = [], omitted = 0, unread = 0 } = coverage ?? {};
  const more = omitted + Math.max(0, uncovered.length - MAX_UNCOVERED);
  return section("Not covered by earlier stages:", [
    ...uncovered.slice(0, MAX_UNCOVERED).map(({ message }) => message),
    ...(more > 0 ? [`And ${count(more, "more kind")} of node. For a longer list, add -o json.`] : []),
    ...(unread > 0 ? [`This leaves out ${count(unread, "cluster")} whose nodes are not known.`] : []),
  ]);
}

export function formatCommonTraits(common: CommonTrait[] = []): string[] {
  return section(
    "What sets the failures apart:",
    common.map(({ message }) => message),
  );
}
