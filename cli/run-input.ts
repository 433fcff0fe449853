import { InvalidResources, type ResourceProblem, UserError } from "../shared/errors.ts";
import type { ImportInput } from "../shared/model/api/operations.ts";
import { isChannelName } from "../shared/model/channel.ts";
import { CALL_DEADLINE_MS } from "../shared/model/cluster-client.ts";
import { formatPath } from "../shared/model/issues.ts";
import { type Kubernetes, kubernetesSchema } from "../shared/model/kubernetes.ts";
import { OWN_API_VERSION } from "../shared/model/metadata.ts";
import { IGNORABLE_BY_RUN } from "../shared/model/reasons.ts";
import type { Resource } from "../shared/model/resource.ts";
import type { Upgrade } from "../shared/model/upgrade.ts";
import { nearest } from "../shared/text/suggest.ts";
import { quoted } from "../shared/text/wording.ts";
import { type FileFlags, namesFiles, type ReadResources, readResources } from "./input/read-resources.ts";
import { clusterNameOf, loadContexts } from "./kubeconfig/load-contexts.ts";
import { warn } from "./output/print.ts";

const DEFAULT_UPGRADE: Upgrade = {
  apiVersion: OWN_API_VERSION,
  kind: "Upgrade",
  metadata: { name: "run" },
  spec: { clusters: {} },
};

/** The "v" is optional here, since no YAML parser can turn 1.30 into 1.3. */
function parseToFlag(to: string): Pick<Kubernetes, "channel" | "version"> {
  const text = /^\d/.test(to) ? `v${to}` : to;
  return /^v\d/.test(text) && !isChannelName(text) ? { version: text } : { channel: text };
}

function findUpgradeForTo({ resources, locate }: ReadResources): Upgrade {
  const [upgrade = DEFAULT_UPGRADE, other] = resources.filter((resource) => resource.kind === "Upgrade");
  const ofPlans = resources.find((each) => each.kind === "Plan" || (each.kind === "Upgrade" && each.spec.plans));
  const refusal = ({ kind, metadata }: Resource, text: string): UserError =>
    new UserError(`${locate(kind, metadata.name)}: ${kind} ${metadata.name} ${text}`);
  if (ofPlans) {
    throw refusal(ofPlans, "cannot go with --to, which is for built-in upgrades. Leave out --to, or the Plans.");
  }
  if (upgrade.spec.os) throw refusal(upgrade, "patches the OS, and --to is for Kubernetes. Leave out --to.");
  if (other) throw refusal(other, "is a second Upgrade, and --to sets the target of one. Name only one's file.");
  return upgrade;
}

/** `--to` replaces the channel or version of the files' one Upgrade. Files with none get one named `run`. */
function applyToFlag(to: string, input: ReadResources): Resource[] {
  const upgrade = findUpgradeForTo(input);
  const { channel: _channel, version: _version, ...settings } = upgrade.spec.kubernetes ?? {};
  const { data: kubernetes, error } = kubernetesSchema.safeParse({ ...settings, ...parseToFlag(to) });
  const others = input.resources.filter((each) => each !== upgrade);
  if (kubernetes) return [...others, { ...upgrade, spec: { ...upgrade.spec, kubernetes } }];
  const lines = error.issues.map(({ path: [field, index], message }) => {
    if (field !== "via") return `--to: ${message}`;
    const path = ["spec", "kubernetes", "via", Number(index)];
    const { name } = upgrade.metadata;
    return `${input.locate("Upgrade", name, path)}: Upgrade ${name}: ${formatPath(path)}: with this --to, ${message}`;
  });
  throw new UserError(lines.join("\n"));
}

export interface RunInputFlags extends FileFlags {
  to?: string;
  ignore: string[];
}

type Ignorable = (typeof IGNORABLE_BY_RUN)[number];

export interface RunInput {
  input: ReadResources;
  resources: Resource[];
  ignore: Ignorable[] | undefined;
}

const NO_FILES: ReadResources = { resources: [], warnings: [], leftOut: [], locate: () => undefined };

export function locateProblem({ locate }: ReadResources, { kind, name, path, message }: ResourceProblem): string {
  const place = locate(kind, name, path);
  return `${place === undefined ? "" : `${place}: `}${kind} ${name} ${message}`;
}

/** Adds the file and line to the API's errors about resources. */
export async function withLocations<T>(files: ReadResources, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (!(error instanceof InvalidResources)) throw error;
    throw new UserError(error.problems.map((problem) => locateProblem(files, problem)).join("\n"));
  }
}

/** Files with no Upgrade get one named `run`, of all their Plans. */
function withUpgrade(resources: Resource[], mayLackUpgrade: boolean): Resource[] {
  if (resources.some(({ kind }) => kind === "Upgrade")) return resources;
  const plans = resources.filter(({ kind }) => kind === "Plan").map(({ metadata }) => metadata.name);
  if (plans.length === 0 && mayLackUpgrade) return resources;
  if (plans.length === 0)
    throw new UserError(
      "The files have no Plan and no Upgrade, so there is nothing to run. To upgrade Kubernetes, add --to VERSION.",
    );
  return [...resources, { ...DEFAULT_UPGRADE, spec: { clusters: {}, plans } }];
}

function parseIgnorable(given: string): Ignorable {
  const reason = IGNORABLE_BY_RUN.find((each) => each === given);
  if (reason) return reason;
  const likely = nearest(given, IGNORABLE_BY_RUN);
  const guess = likely === undefined ? "" : ` Did you mean ${likely}?`;
  throw new UserError(
    `--ignore: ${quoted(given)} cannot be ignored.${guess} Those that can are ${IGNORABLE_BY_RUN.join(", ")}.`,
  );
}

/** Turns the flags of `run` and `plan` into the resources to apply. */
export async function readRunInput(flags: RunInputFlags, { mayLackUpgrade = false } = {}): Promise<RunInput> {
  const { to, ignore: reasons } = flags;
  const ignore = reasons.length > 0 ? reasons.map(parseIgnorable) : undefined;
  if (!namesFiles(flags) && to === undefined) {
    throw new UserError("nothing to install was named; give --to VERSION, --to CHANNEL, -f FILE or -k FOLDER");
  }
  const input = namesFiles(flags) || flags.recursive ? await readResources(flags) : NO_FILES;
  warn(...input.warnings);
  return {
    input,
    ignore,
    resources: to === undefined ? withUpgrade(input.resources, mayLackUpgrade) : applyToFlag(to, input),
  };
}

export interface ClusterFlags {
  kubeconfig?: string;
  context: string[];
  allContexts?: boolean;
  imported?: boolean;
}

export function hasKubeconfigFlags({ kubeconfig, context, allContexts }: ClusterFlags): boolean {
  return kubeconfig !== undefined || context.length > 0 || allContexts === true;
}

/** The clusters that `run` or `plan` acts on. Undefined means every imported cluster. */
export async function loadClusters(flags: ClusterFlags, deadline = Infinity): Promise<ImportInput[] | undefined> {
  const { kubeconfig, context, allContexts = false, imported } = flags;
  if (imported && hasKubeconfigFlags(flags)) {
    throw new UserError(
      "--imported means every imported cluster. Leave it out, or leave out --kubeconfig, --context and --all-contexts.",
    );
  }
  if (imported) return undefined;
  const { contexts, problems } = await loadContexts({ kubeconfig, contexts: context, allContexts, env: process.env });
  if (problems.length > 0) throw new UserError(problems.join("\n"));
  return contexts.map((each) => ({
    name: clusterNameOf(each),
    credential: each.credential,
    forRun: true,
    hurry: contexts.length > 1 || deadline - Date.now() < CALL_DEADLINE_MS,
  }));
}
