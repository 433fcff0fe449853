import { InvalidResources, UserError } from "../../shared/errors.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import { IGNORABLE_BY_RUN } from "../../shared/model/reasons.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { type ReadResources, readResources } from "../input/read-resources.ts";
import { warn } from "../output/messages.ts";
import { aimedAt } from "./to.ts";

export interface WorkFlags {
  file: string[];
  set: string[];
  to?: string;
  ignore: string[];
}

type Ignorable = (typeof IGNORABLE_BY_RUN)[number];

export interface GivenWork {
  input: ReadResources;
  resources: Resource[];
  ignore: Ignorable[] | undefined;
}

const NO_FILES: ReadResources = { resources: [], warnings: [], locate: () => undefined };

/** Gives the API's complaints about resources the file and line that they came from. */
export async function located<T>({ locate }: ReadResources, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (!(error instanceof InvalidResources)) throw error;
    const lines = error.problems.map(({ kind, name, path, message }) => {
      const place = locate(kind, name, path);
      return `${place === undefined ? "" : `${place}: `}${kind} ${name} ${message}`;
    });
    throw new UserError(lines.join("\n"));
  }
}

/** Files with no Upgrade get one named `run`, of all their Plans. */
function withUpgrade(resources: Resource[]): Resource[] {
  if (resources.some(({ kind }) => kind === "Upgrade")) return resources;
  const plans = resources.filter(({ kind }) => kind === "Plan").map(({ metadata }) => metadata.name);
  if (plans.length === 0)
    throw new UserError(
      "The files have no Plan and no Upgrade, so there is nothing to run. To upgrade Kubernetes, add --to VERSION.",
    );
  return [
    ...resources,
    { apiVersion: OWN_API_VERSION, kind: "Upgrade", metadata: { name: "run" }, spec: { clusters: {}, plans } },
  ];
}

function ignorable(given: string): Ignorable {
  const reason = IGNORABLE_BY_RUN.find((each) => each === given);
  if (reason) return reason;
  const likely = nearest(given, IGNORABLE_BY_RUN);
  const guess = likely === undefined ? "" : ` Did you mean ${likely}?`;
  throw new UserError(
    `--ignore: ${quoted(given)} cannot be ignored.${guess} Those that can are ${IGNORABLE_BY_RUN.join(", ")}.`,
  );
}

/** What `run` and `plan` were given, and the resources that this comes to. */
export async function readWork({ file, set, to, ignore: reasons }: WorkFlags): Promise<GivenWork> {
  const ignore = reasons.length > 0 ? reasons.map(ignorable) : undefined;
  if (file.length === 0 && to === undefined) {
    throw new UserError("nothing to install was named; give --to VERSION, --to CHANNEL, or -f FILE");
  }
  const input = file.length === 0 ? NO_FILES : await readResources({ files: file, set });
  warn(...input.warnings);
  return { input, ignore, resources: to === undefined ? withUpgrade(input.resources) : aimedAt(to, input) };
}
