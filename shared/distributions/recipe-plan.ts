import { digestOf } from "../data/digest.ts";
import { parseImage } from "../model/image.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import { KUBERNETES_ANNOTATION, type Plan, type PlanContainer } from "../model/plan.ts";
import { type Distribution, type Part, type RecipeRole, recipePlanName } from "../model/recipe.ts";
import type { Revision } from "../model/records/plan-record.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { trimEnd } from "../text/wording.ts";

const SHELL_IMAGE = "busybox:1.37";
const BINARIES = "https://dl.k8s.io/release";
/** Jobs go by `kubernetes.jobTimeout` instead. This is part of the digests that nodes' failure marks hold. */
const KUBEADM_DEADLINE_SECONDS = 30 * 60;

/** One part of a recipe, for one stop. */
export interface Piece {
  distribution: Distribution;
  part: Part;
  role: RecipeRole;
  version: string;
  forEtcd?: boolean;
  /** The cluster has one node, so its pods have nowhere to go. */
  alone: boolean;
}

/**
 * Changes with all in an Upgrade that shapes a recipe's Plans, as a Plan's revision changes with the Plan.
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

function containerOf({ kubernetes }: UpgradeSpec, { distribution, part, version }: Piece): PlanContainer {
  const { registry, image = SHELL_IMAGE, binaries = BINARIES, patches } = kubernetes ?? {};
  if (part === "image" || part === "node") return { image: mirrored(`rancher/${distribution}-upgrade`, registry) };
  const variables = {
    DISTRIBUTION: distribution,
    KUBERNETES_VERSION: version,
    ...(part !== "snapshot" && { BINARIES_URL: trimEnd(binaries, "/"), KUBEADM_PATCHES: patches ?? "" }),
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

function takingOut({ strategy }: UpgradeSpec, { role, alone }: Piece): Pick<Plan["spec"], "cordon" | "drain"> {
  const { drain = !alone } = (role === "workers" ? strategy?.workers : strategy?.servers) ?? {};
  return drain === false ? { cordon: true } : { drain: drain === true ? {} : drain };
}

/** Planning chooses its nodes, and how many go at once, since no selector can say which node runs `apply`. */
export function recipeRevision(spec: UpgradeSpec, piece: Piece): Revision {
  const { distribution, part, role, version } = piece;
  const movesKubelet = part === "node" || part === "kubelet";
  const plan: Plan = {
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: {
      name: recipePlanName(distribution, version, role, piece.forEtcd),
      namespace: DEFAULT_NAMESPACE,
      annotations: { [KUBERNETES_ANNOTATION]: String(movesKubelet) },
    },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      version,
      exclusive: true,
      ...(distribution === "kubeadm" && { jobActiveDeadlineSecs: KUBEADM_DEADLINE_SECONDS }),
      ...(movesKubelet && takingOut(spec, piece)),
      upgrade: containerOf(spec, piece),
    },
    recipe: { distribution, part, settings: settingsDigest(spec) },
  };
  return { digest: digestOf([plan, {}], 24), plan, secrets: {} };
}
