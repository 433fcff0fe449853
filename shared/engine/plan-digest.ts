// system-upgrade-controller reads a digest path from its own Go structs, turned into JSON and printed with fmt.Sprint.

import type { Plan } from "../model/plan.ts";
import { HOUR, MINUTE, SECOND } from "../time/clock.ts";
import { durationMs } from "../time/duration.ts";

/** Maps whose keys are the user's: an empty value stays in them, and the map is left out when it has none. */
const FREE_MAPS = new Set(["labels", "annotations", "matchLabels", "postCompleteLabels"]);
/** Go keeps `false` and 0 in a pointer. These are the numbers and booleans that are not pointers. */
const PLAIN_SCALARS = new Set([
  "concurrency",
  "cordon",
  "disableEviction",
  "exclusive",
  "force",
  "ignoreUpdates",
  "skipWaitForDeleteTimeout",
]);

/** What one dotted path of the annotation `upgrade.cattle.io/digest` adds to a Plan's hash. */
export function digestText(plan: Plan, path: string): string {
  const delay = plan.spec.postCompleteDelay;
  const spec = { ...plan.spec, postCompleteDelay: delay === undefined ? undefined : goDuration(durationMs(delay)) };
  let value = withoutEmptyFields({ ...plan, spec });
  for (const key of path.split(".")) value = isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  const first: unknown = Array.isArray(value) ? value[0] : value;
  return first === undefined ? "" : goPrint(first).trim();
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function withoutEmptyFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutEmptyFields);
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, field]) => !isEmptyField(key, field))
      .map(([key, field]) => [key, FREE_MAPS.has(key) ? field : withoutEmptyFields(field)]),
  );
}

function isEmptyField(key: string, value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (isMap(value)) return FREE_MAPS.has(key) && Object.keys(value).length === 0;
  if (value === false || value === 0) return PLAIN_SCALARS.has(key);
  return value === undefined || value === null || value === "";
}

function goPrint(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(goPrint).join(" ")}]`;
  if (!isMap(value)) return String(value);
  const entries = Object.keys(value)
    .sort()
    .map((key) => `${key}:${goPrint(value[key])}`);
  return `map[${entries.join(" ")}]`;
}

function goDuration(ms: number): string {
  if (ms > 0 && ms < SECOND) return `${ms}ms`;
  const hours = ms >= HOUR ? `${Math.floor(ms / HOUR)}h` : "";
  const minutes = ms >= MINUTE ? `${Math.floor((ms % HOUR) / MINUTE)}m` : "";
  return `${hours}${minutes}${(ms % MINUTE) / SECOND}s`;
}
