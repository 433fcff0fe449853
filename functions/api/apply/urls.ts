import type { ResourceProblem } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import { HIDDEN } from "../../../shared/model/secret.ts";
import {
  editUrls,
  type FoundUrl,
  hiddenUrl,
  replaceSecretParts,
  secretPartsOf,
  secretUrlsOf,
} from "../../../shared/secrets/urls.ts";
import { storedResources } from "../../../shared/state/prune.ts";
import { openUrl } from "../../../shared/state/sealed.ts";
import type { Table } from "../../../shared/state/table.ts";

const NOT_STORED = `has a URL with ${HIDDEN}, which fleetroll prints for a login or a query, and no such URL is stored here; write the real value`;
const CHANGED = `has a URL with ${HIDDEN}, which keeps the stored value only while the rest of the URL is unchanged; write the real value`;
const AMBIGUOUS = `has a URL with ${HIDDEN}, and several stored URLs look the same; write the real value`;
const LOST = `has a URL with ${HIDDEN}, but the stored value cannot be decrypted; write the real value`;

function isHidden({ url, use }: FoundUrl): boolean {
  return Object.values(secretPartsOf(url, use) ?? {}).some((part) => part?.includes(HIDDEN));
}

/** Whether two URLs are in the same field, ignoring their position in a list. */
function inSameField(a: FoundUrl, b: FoundUrl): boolean {
  return a.use === b.use && a.owner === b.owner && a.path[1] === b.path[1];
}

function looksAlike(a: FoundUrl, b: FoundUrl): boolean {
  return inSameField(a, b) && hiddenUrl(a.url, a) === hiddenUrl(b.url, b);
}

type Found = { url: string } | { problem: string };

/** Decides what a given URL stands for. `given` and `stored` are all the secret URLs of its resource. */
type Finder = (url: FoundUrl, given: FoundUrl[], stored: FoundUrl[]) => Found | Promise<Found>;

/** The sealed URL that looks like this one. */
function matchStoredUrl(hidden: FoundUrl, given: FoundUrl[], stored: FoundUrl[]): Found {
  const alikeGiven = given.filter((each) => looksAlike(each, hidden));
  const candidates = stored.filter((each) => looksAlike(each, hidden));
  const alike = new Set(candidates.map(({ url }) => url)).size > 1;
  if (alike && alikeGiven.length !== candidates.length) return { problem: AMBIGUOUS };
  const match = candidates[alike ? alikeGiven.indexOf(hidden) : 0];
  return match ?? { problem: stored.some((each) => inSameField(each, hidden)) ? CHANGED : NOT_STORED };
}

async function openStoredUrl(context: ApiContext, hidden: FoundUrl, match: Found): Promise<Found> {
  if ("problem" in match) return match;
  const url = await openUrl(context, match.url, hidden.use);
  if (url === undefined) return { problem: LOST };
  const parts = secretPartsOf(url, hidden.use);
  const filled = replaceSecretParts(hidden.url, hidden.use, (text, part) => (text === HIDDEN && parts?.[part]) || text);
  return filled === url ? { url } : { problem: CHANGED };
}

async function withStoredUrls(
  resource: Resource,
  stored: Resource[],
  find: Finder,
): Promise<{ resource: Resource; problems: ResourceProblem[] }> {
  const { kind, metadata } = resource;
  const given = secretUrlsOf(resource);
  if (given.length === 0) return { resource, problems: [] };
  const storedVersion = stored.find((each) => each.kind === kind && each.metadata.name === metadata.name);
  const known = storedVersion ? secretUrlsOf(storedVersion) : [];
  const kept = await Promise.all(given.map((each) => find(each, given, known)));
  const urls = kept.values();
  return {
    resource: editUrls(resource, (url, { use }) => {
      const next = secretPartsOf(url, use) && urls.next().value;
      return next && "url" in next ? next.url : url;
    }),
    problems: kept.flatMap((each, index) =>
      "problem" in each ? { kind, name: metadata.name, path: given[index]?.path ?? [], message: each.problem } : [],
    ),
  };
}

export interface WithUrls {
  resources: Resource[];
  problems: ResourceProblem[];
}

async function replaceUrls(table: Table, resources: Resource[], find: Finder): Promise<WithUrls> {
  const stored = await storedResources(table);
  const found = await Promise.all(resources.map((resource) => withStoredUrls(resource, stored, find)));
  return { resources: found.map(({ resource }) => resource), problems: found.flatMap(({ problems }) => problems) };
}

export function hasHiddenUrls(resources: Resource[]): boolean {
  return resources.flatMap(secretUrlsOf).some(isHidden);
}

/** Replaces each `(hidden)` in a URL, as `get` prints it, with the stored value. */
export async function restoreHiddenUrls(context: ApiContext, resources: Resource[]): Promise<WithUrls> {
  if (!hasHiddenUrls(resources)) return { resources, problems: [] };
  return replaceUrls(context.table, resources, (each, given, stored) =>
    isHidden(each) ? openStoredUrl(context, each, matchStoredUrl(each, given, stored)) : each,
  );
}

/** Takes each URL to have the secret parts of the stored one that looks like it, which it then is. Decrypts nothing. */
export function assumeStoredUrls(table: Table, resources: Resource[]): Promise<WithUrls> {
  return replaceUrls(table, resources, (each, given, stored) => {
    const match = matchStoredUrl(each, given, stored);
    return "url" in match || isHidden(each) ? match : each;
  });
}
