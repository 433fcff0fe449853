import { replayJournal } from "../../../shared/apply/journal.ts";
import { InvalidResources, type ResourceProblem } from "../../../shared/errors.ts";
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

/** The URL that a hidden one stands for. `given` and `stored` are all the secret URLs of its resource. */
async function findStoredUrl(
  context: ApiContext,
  hidden: FoundUrl,
  given: FoundUrl[],
  stored: FoundUrl[],
): Promise<{ url: string } | { problem: string }> {
  const alikeGiven = given.filter((each) => looksAlike(each, hidden));
  const candidates = stored.filter((each) => looksAlike(each, hidden));
  const alike = new Set(candidates.map(({ url }) => url)).size > 1;
  if (alike && alikeGiven.length !== candidates.length) return { problem: AMBIGUOUS };
  const match = candidates[alike ? alikeGiven.indexOf(hidden) : 0];
  if (!match) return { problem: stored.some((each) => inSameField(each, hidden)) ? CHANGED : NOT_STORED };
  const url = await openUrl(context, match.url, match.use);
  if (url === undefined) return { problem: LOST };
  const parts = secretPartsOf(url, match.use);
  const filled = replaceSecretParts(hidden.url, hidden.use, (text, part) => (text === HIDDEN && parts?.[part]) || text);
  return filled === url ? { url } : { problem: CHANGED };
}

async function withStoredUrls(
  context: ApiContext,
  resource: Resource,
  stored: Resource[],
): Promise<{ resource: Resource; problems: ResourceProblem[] }> {
  const { kind, metadata } = resource;
  const given = secretUrlsOf(resource);
  const storedVersion = stored.find((each) => each.kind === kind && each.metadata.name === metadata.name);
  const known = storedVersion ? secretUrlsOf(storedVersion) : [];
  const kept = await Promise.all(
    given.map((each) => (isHidden(each) ? findStoredUrl(context, each, given, known) : each)),
  );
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

/** Replaces each `(hidden)` in a URL, as `get` prints it, with the stored value. */
export async function restoreHiddenUrls(context: ApiContext, resources: Resource[]): Promise<Resource[]> {
  if (!resources.flatMap(secretUrlsOf).some(isHidden)) return resources;
  await replayJournal(context);
  const stored = await storedResources(context.table);
  const found = await Promise.all(resources.map((resource) => withStoredUrls(context, resource, stored)));
  const problems = found.flatMap((each) => each.problems);
  if (problems.length > 0) throw new InvalidResources(problems);
  return found.map(({ resource }) => resource);
}
