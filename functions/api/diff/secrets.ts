import { type Bundle, compared, type Edit } from "../../../shared/apply/edits.ts";
import { secretDocument } from "../../../shared/apply/fields.ts";
import { planSource, type Source } from "../../../shared/engine/target/sources.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { idOf, type NotCompared } from "../../../shared/model/api/changes.ts";
import { formatPath } from "../../../shared/model/issues.ts";
import { type Labels, planLabel } from "../../../shared/model/labels.ts";
import type { Revision } from "../../../shared/model/records/plan-record.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import { type Resource, resourceSchema } from "../../../shared/model/resource.ts";
import { HIDDEN } from "../../../shared/model/secret.ts";
import {
  editPlanUrls,
  editUrls,
  hiddenUrl,
  replaceSealedIds,
  secretUrlsOf,
  WITHHELD,
  withoutSecrets,
} from "../../../shared/secrets/urls.ts";
import { keys } from "../../../shared/state/keys.ts";
import { REVISION, SECRET } from "../../../shared/state/record-types.ts";
import { loadPlanSource, storedPlanLookup } from "../../../shared/state/revisions.ts";
import { UrlSealer } from "../../../shared/state/sealed.ts";
import type { Table } from "../../../shared/state/table.ts";
import { assumeStoredUrls, restoreHiddenUrls, type WithUrls } from "../apply/urls.ts";

// All that a diff does differently for an admin, who compares secrets, and for any other role, which must not be able
// to test a guess at one.

/** The files' resources, with their URLs sealed, and how to compare what is secret in them. */
export interface Comparison extends WithUrls {
  notCompared: NotCompared[];
  /** Takes the Secrets that are not compared out of the bundle, and gives their edits. */
  setAside(bundle: Bundle): Promise<{ bundle: Bundle; edits: Edit[] }>;
  /** `given` is true for a Plan as the apply would leave it. Undefined if its hash needs a URL that is lost. */
  sourceOf(revision: Revision, given: boolean): Promise<Source | undefined>;
  /** With hashes that those of `sourceOf` can be compared with. */
  comparable(rollout: Rollout): Promise<Rollout>;
  /** The same for the hashes in nodes' labels, given the rollout that is stored. Undefined if they need no change. */
  comparableLabels(stored: Rollout | undefined): Promise<((labels: Labels) => Labels) | undefined>;
}

export async function compareSecrets(context: ApiContext, given: Resource[]): Promise<Comparison> {
  const { resources, problems } = await restoreHiddenUrls(context, given);
  const plans = new Map(resources.flatMap((each) => (each.kind === "Plan" ? [[each.metadata.name, each]] : [])));
  const sealer = new UrlSealer();
  return {
    resources: resources.map((resource) => editUrls(resource, sealer.seal)),
    problems,
    notCompared: [],
    setAside: async (bundle) => ({ bundle, edits: [] }),
    async sourceOf(revision, isGiven) {
      const plan = isGiven ? plans.get(revision.plan.metadata.name) : undefined;
      return plan ? planSource(revision, plan) : loadPlanSource(context, revision);
    },
    comparable: async (rollout) => rollout,
    comparableLabels: async () => undefined,
  };
}

/**
 * A Plan's hash joins its fields and its Secrets' hashes with nothing between them, so a guess at a secret could be
 * written into a plain field, and tested by whether the hash stays. This one is made without any secret.
 */
function sourceWithoutSecrets(revision: Revision): Source {
  const secrets = Object.fromEntries(Object.keys(revision.secrets).map((name) => [name, HIDDEN]));
  return planSource({ ...revision, secrets }, editPlanUrls(revision.plan, hiddenUrl));
}

async function rolloutWithoutSecrets(table: Table, rollout: Rollout): Promise<Rollout> {
  const plans = rollout.plans.map(async (target) => {
    if (target.distribution) return target;
    const revision = await table.get(REVISION, keys.revision(target.revision));
    return { ...target, hash: revision ? sourceWithoutSecrets(revision).targetAt(target.version).hash : HIDDEN };
  });
  return { ...rollout, plans: await Promise.all(plans) };
}

/** A Plan's hash or its selector could else be matched against the hash that a node has. */
async function labelsWithoutSecrets(table: Table, stored: Rollout | undefined): Promise<(labels: Labels) => Labels> {
  const comparable = stored && (await rolloutWithoutSecrets(table, stored));
  const hashes = new Map(stored?.plans.map(({ hash }, index) => [hash, comparable?.plans[index]?.hash]));
  const isHash = (key: string, value: string): boolean => key.startsWith(planLabel("")) && value !== "disabled";
  return (labels) =>
    Object.fromEntries(
      Object.entries(labels).map(([key, value]) => [key, isHash(key, value) ? (hashes.get(value) ?? WITHHELD) : value]),
    );
}

/** A stored Secret counts as unchanged, so it keeps its hash. */
async function setSecretsAside(table: Table, bundle: Bundle): Promise<{ bundle: Bundle; edits: Edit[] }> {
  const edits = bundle.secrets.map(async (secret) => {
    const before = await table.get(SECRET, keys.secret(secret.metadata.namespace, secret.metadata.name));
    const after = secretDocument(bundle.applySet ?? before?.applySet);
    return compared(idOf(secret), before && secretDocument(before.applySet), after);
  });
  const stored = storedPlanLookup(table, undefined);
  const library: Bundle["library"] = {
    ...bundle.library,
    async secretHash(place) {
      const hash = await bundle.library.secretHash(place);
      return hash && ((await stored.secretHash(place)) ?? hash);
    },
  };
  return { bundle: { ...bundle, secrets: [], library }, edits: await Promise.all(edits) };
}

function secretFieldsOf(resource: Resource): NotCompared[] {
  const paths = resource.kind === "Secret" ? ["data"] : secretUrlsOf(resource).map(({ path }) => formatPath(path));
  return paths.length > 0 ? [{ ...idOf(resource), paths: [...new Set(paths)] }] : [];
}

/** Anybody can work out the id of a guessed URL, and write it into a plain field to see whether it is known. */
function withoutSealedIds(resource: Resource): Resource {
  const text = JSON.stringify(resource);
  const cleared = replaceSealedIds(text, () => WITHHELD);
  return cleared === text ? resource : resourceSchema.parse(JSON.parse(cleared));
}

/** The secrets are dropped before anything else is done, so nothing can depend on them. */
export async function ignoreSecrets(table: Table, given: Resource[]): Promise<Comparison> {
  const resources = given.map(withoutSecrets).map(withoutSealedIds);
  return {
    ...(await assumeStoredUrls(table, resources)),
    notCompared: resources.flatMap(secretFieldsOf),
    setAside: (bundle) => setSecretsAside(table, bundle),
    sourceOf: async (revision) => sourceWithoutSecrets(revision),
    comparable: (rollout) => rolloutWithoutSecrets(table, rollout),
    comparableLabels: (stored) => labelsWithoutSecrets(table, stored),
  };
}
