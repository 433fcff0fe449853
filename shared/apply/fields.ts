import { byEntry, changedFields } from "../data/changed-fields.ts";
import type { SecretContent } from "../model/actions.ts";
import type { FieldChange } from "../model/api/changes.ts";
import { isObject } from "../model/bounded.ts";
import type { Calendar } from "../model/calendar.ts";
import type { Plan } from "../model/plan.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { HIDDEN } from "../model/secret.ts";
import type { Upgrade } from "../model/upgrade.ts";
import { maskUrls } from "../secrets/mask.ts";
import { replaceSealedIds, sealedIdsIn } from "../secrets/urls.ts";

// The fields in which two versions of a record differ, as they may be shown: with no secret, and no hash of one.

/** Stands for a secret that the resource did not have before. */
const HIDDEN_AND_NEW = "(hidden, new)";
export const APPLY_SET_FIELD = "applyset";

export interface Document {
  applySet?: string;
  fields: object;
}

export function resourceDocument(record: { resource: Calendar | Plan | Upgrade; applySet?: string }): Document {
  const { name: _name, ...metadata } = record.resource.metadata;
  const fields = { metadata: Object.keys(metadata).length > 0 ? metadata : undefined, spec: record.resource.spec };
  return { applySet: record.applySet, fields };
}

export function clusterDocument({ labels, annotations, spec, applySet }: ClusterRecord): Document {
  const unlessEmpty = (map: object): object | undefined => (Object.values(map).some(Boolean) ? map : undefined);
  const metadata = { labels: Object.keys(labels).length > 0 ? labels : undefined, annotations };
  const settings = Object.keys(spec).length > 0 ? spec : undefined;
  return { applySet, fields: { metadata: unlessEmpty(metadata), spec: settings } };
}

/** Without its content, not even its keys are known. Values that `earlier` does not have are marked as new. */
export function secretDocument(
  applySet: string | undefined,
  content?: SecretContent,
  earlier?: SecretContent,
): Document {
  if (!content) return { applySet, fields: { data: HIDDEN } };
  const data = Object.entries(content.data).map(([key, value]) => [
    key,
    !earlier || earlier.data[key] === value ? HIDDEN : HIDDEN_AND_NEW,
  ]);
  return { applySet, fields: { ...content, data: Object.fromEntries(data) } };
}

function mapTexts(value: unknown, edit: (text: string) => string): unknown {
  if (typeof value === "string") return edit(value);
  if (Array.isArray(value)) return value.map((each) => mapTexts(each, edit));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, mapTexts(each, edit)]));
}

/** Takes documents whose URLs are sealed. `before` is absent for a new resource, and `after` for a deleted one. */
export function fieldsBetween(before: Document | undefined, after: Document | undefined): FieldChange[] {
  const [from, to] = [before, after].map((each) => ({ ...each?.fields, [APPLY_SET_FIELD]: each?.applySet }));
  const changes = changedFields(from, to);
  const known = new Set(changes.length > 0 ? sealedIdsIn(from) : []);
  // A URL in another field, such as an annotation, is not sealed. Nor need every URL of a script be.
  const hideWord = (word: string): string =>
    sealedIdsIn(word).length === 0
      ? maskUrls(word)
      : replaceSealedIds(word, (id) => (!before || known.has(id) ? HIDDEN : HIDDEN_AND_NEW));
  const hide = (text: string): string => (text.includes("://") ? text.replace(/\S+/g, hideWord) : text);
  return changes.map((change) => ({
    path: change.path,
    ...(change.from !== undefined && { from: mapTexts(change.from, hide) }),
    ...(change.to !== undefined && { to: mapTexts(change.to, hide) }),
  }));
}

/** As `apply` and the audit trail name them. */
export function namesOfFields(fields: FieldChange[]): string[] {
  return [...new Set(byEntry(fields).map(({ path }) => path))];
}
