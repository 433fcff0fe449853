import { digestOf } from "../data/digest.ts";
import { type DistributionName, distributionNamed } from "../model/distributions.ts";
import { parseImage } from "../model/image.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import { KUBERNETES_ANNOTATION, type Plan, type PlanContainer } from "../model/plan.ts";
import { type Part, type RecipeRole, recipePlanName } from "../model/recipe.ts";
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
  /** The cluster has one node, so its pods have nowhere to go. */
  alone: boolean;
}

/**
 * A digest of the Upgrade's settings that go into built-in Plans. It plays the part of a Plan's revision.
 * `jobTimeout` is read when a Job is made, so an edit of it voids no approval and retries no node.
 */
export function settingsDigest({ kubernetes, strategy }: UpgradeSpec): string {
  const { channel: _channel, version: _version, via: _via, jobTimeout: _jobTimeout, ...settings } = kubernetes ?? {};
  return digestOf([settings, strategy?.servers ?? {}, strategy?.workers ?? {}], 24);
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

function containerOf({ kubernetes }: UpgradeSpec, { distribution, part, version }: RecipeStep): PlanContainer {
  const { registry, image = SHELL_IMAGE } = kubernetes ?? {};
  const { installer } = distributionNamed(distribution);
  if (installer.kind === "image" && part !== "snapshot") return { image: mirrored(installer.image, registry) };
  const variables = {
    DISTRIBUTION: distribution,
    KUBERNETES_VERSION: version,
    ...(installer.kind === "scripts" && part !== "snapshot" && installer.variables(kubernetes)),
  };
  return {
    image: mirrored(tagged(image), registry),
    envs: Object.entries(variables).map(([name, value]) => ({ name, value: literal(value) })),
  };
}

/** The kubelet expands `$(NAME)` and `$$` in commands and variables. This keeps a text as it is. */
export function literal(text: string): string {
  return text.replace(/\$(?=[$(])/g, () => "$$");
}

function cordonOrDrain({ strategy }: UpgradeSpec, { role, alone }: RecipeStep): Pick<Plan["spec"], "cordon" | "drain"> {
  const { drain = !alone } = (role === "workers" ? strategy?.workers : strategy?.servers) ?? {};
  return drain === false ? { cordon: true } : { drain: drain === true ? {} : drain };
}

/** Makes a built-in Plan. Planning chooses its nodes and concurrency, since no selector can say which node runs `apply`. */
export function recipeRevision(spec: UpgradeSpec, step: RecipeStep): Revision {
  const { distribution, part, role, version } = step;
  const movesKubelet = part === "node" || part === "kubelet";
  const { installer } = distributionNamed(distribution);
  const plan: Plan = {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: {
      name: recipePlanName(distribution, version, role, step.forEtcd),
      namespace: DEFAULT_NAMESPACE,
      annotations: { [KUBERNETES_ANNOTATION]: String(movesKubelet) },
    },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      version,
      exclusive: true,
      ...(installer.kind === "scripts" && { jobActiveDeadlineSecs: SCRIPT_DEADLINE_SECONDS }),
      ...(movesKubelet && cordonOrDrain(spec, step)),
      upgrade: containerOf(spec, step),
    },
    recipe: { distribution, part, settings: settingsDigest(spec) },
  };
  return { digest: digestOf([plan, {}], 24), plan, secrets: {} };
}
