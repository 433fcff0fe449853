import { digestOf } from "../data/digest.ts";
import { type DistributionName, distributionNamed } from "../model/distributions.ts";
import { parseImage } from "../model/image.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import { KUBERNETES_ANNOTATION, type Plan, type PlanContainer } from "../model/plan.ts";
import { isKubeletPart, type Part, type RecipeRole, recipePlanName } from "../model/recipe.ts";
import type { Revision } from "../model/records/plan-record.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { trimEnd } from "../text/wording.ts";

const SHELL_IMAGE = "busybox:1.37";
/** Jobs use `kubernetes.jobTimeout` instead. This stays because it is part of the digests in nodes' failure marks. */
const SCRIPT_DEADLINE_SECONDS = 30 * 60;

export interface RecipeStep {
  distribution: DistributionName;
  part: Part;
  role: RecipeRole;
  version: string;
  forEtcd?: boolean;
  rollback?: true;
  /** The cluster has one node, so its pods have nowhere to go. */
  alone: boolean;
}

/**
 * A digest of the Upgrade's settings that go into built-in Plans. It plays the part of a Plan's revision.
 * `jobTimeout` and `revert` are read when a node starts, so an edit of them voids no approval and retries no node.
 */
export function settingsDigest({ kubernetes, strategy }: UpgradeSpec): string {
  const { registry, binaries, patches, snapshot, image } = kubernetes ?? {};
  return digestOf(
    [{ registry, binaries, patches, snapshot, image }, strategy?.servers ?? {}, strategy?.workers ?? {}],
    24,
  );
}

/** An image that names a registry of its own keeps it. */
function mirrored(image: string, registry: string | undefined): string {
  const [first = "", ...rest] = parseImage(image).repository.split("/");
  if (registry === undefined || (rest.length > 0 && /[.:]|^localhost$/.test(first))) return image;
  return `${trimEnd(registry, "/")}/${rest.length === 0 ? "library/" : ""}${image}`;
}

/** Without a tag, a Plan's image would be given the version as one. */
function tagged(image: string): string {
  const { tag, digest } = parseImage(image);
  return tag === undefined && digest === undefined ? `${image}:latest` : image;
}

/** Runs one of fleetroll's own scripts. */
export function shellContainer(
  variables: Record<string, string>,
  image = SHELL_IMAGE,
  registry?: string,
): PlanContainer {
  return {
    image: mirrored(tagged(image), registry),
    envs: Object.entries(variables).map(([name, value]) => ({ name, value: literal(value) })),
  };
}

function containersOf({ kubernetes }: UpgradeSpec, step: RecipeStep): Pick<Plan["spec"], "prepare" | "upgrade"> {
  const { distribution, part, version, rollback } = step;
  const { registry, image } = kubernetes ?? {};
  const { installer } = distributionNamed(distribution);
  const variables = {
    DISTRIBUTION: distribution,
    // A kubelet goes back to the version in the variable that every Plan has.
    ...(!(rollback && isKubeletPart(part)) && { KUBERNETES_VERSION: version }),
    ...(installer.kind === "scripts" && part !== "snapshot" && installer.variables(kubernetes)),
  };
  const shell = shellContainer(variables, image, registry);
  if (installer.kind === "scripts" || part === "snapshot") return { upgrade: shell };
  const release = { image: mirrored(installer.image, registry) };
  // An upgrade image refuses to go back, so a rollback only takes the program out of it.
  return rollback ? { prepare: { ...shell, ...release }, upgrade: shell } : { upgrade: release };
}

/** The kubelet expands `$(NAME)` and `$$` in commands and variables. This keeps a text as it is. */
export function literal(text: string): string {
  return text.replace(/\$(?=[$(])/g, () => "$$");
}

export function cordonOrDrain(
  { strategy }: UpgradeSpec,
  servers: boolean,
  alone: boolean,
): Pick<Plan["spec"], "cordon" | "drain"> {
  const { drain = !alone } = (servers ? strategy?.servers : strategy?.workers) ?? {};
  return drain === false ? { cordon: true } : { drain: drain === true ? {} : drain };
}

/** Makes a built-in Plan. Planning chooses its nodes and concurrency, since no selector can say which node runs `apply`. */
export function recipeRevision(spec: UpgradeSpec, step: RecipeStep): Revision {
  const { distribution, part, role, version, rollback } = step;
  const movesKubelet = isKubeletPart(part);
  const { installer } = distributionNamed(distribution);
  const plan: Plan = {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: {
      name: recipePlanName(distribution, version, role, step.forEtcd || rollback),
      namespace: DEFAULT_NAMESPACE,
      annotations: { [KUBERNETES_ANNOTATION]: String(movesKubelet) },
    },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      version,
      exclusive: true,
      ...(installer.kind === "scripts" && { jobActiveDeadlineSecs: SCRIPT_DEADLINE_SECONDS }),
      ...(movesKubelet && cordonOrDrain(spec, role !== "workers" && role !== "rollback-workers", step.alone)),
      ...containersOf(spec, step),
    },
    recipe: { distribution, part, settings: settingsDigest(spec), ...(rollback && { rollback }) },
  };
  return { digest: digestOf([plan, {}], 24), plan, secrets: {} };
}
