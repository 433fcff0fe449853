import { hostOf, isLoopback } from "../../shared/kube/http/choose-proxy.ts";
import { serviceAccountCredential } from "../../shared/kube/service-account.ts";
import type { ClusterItem } from "../../shared/model/api/items.ts";
import type { Api, Output } from "../../shared/model/api/operations.ts";
import { systemClock } from "../../shared/model/clock.ts";
import { ClusterError, UserError } from "../../shared/model/errors.ts";
import { inParallel } from "../../shared/model/in-parallel.ts";
import type { Labels } from "../../shared/model/labels.ts";
import { count } from "../../shared/model/wording.ts";
import { EXIT } from "../exit-codes.ts";
import { loadContexts } from "../kubeconfig/load-contexts.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, withSession } from "../session.ts";
import { type Candidate, candidatesFrom, labelsFrom } from "./import-flags.ts";
import { namespacesOf } from "./manifest.ts";
import type { ClusterFlags } from "./named-clusters.ts";

const AT_ONCE = 32;

export interface ImportOptions extends Whereabouts, ClusterFlags {
  label: string[];
  namespace: string[];
  apiServer?: string;
  serviceAccount?: boolean;
  output?: Format;
}

interface Terms {
  labels: Labels;
  namespaces: string[];
  serviceAccount?: boolean;
}

async function importOne(
  api: Api,
  { name, credential: given }: Candidate,
  terms: Terms,
): Promise<Output<"importCluster">> {
  const { labels, namespaces } = terms;
  if (!terms.serviceAccount) return api.importCluster({ name, credential: given, labels, namespaces });
  const credential = await serviceAccountCredential(given, namespaces, { clock: systemClock });
  return api.importCluster({ name, credential, labels, namespaces }).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`${error.message} (The account kube-system/fleetroll is in that cluster now.)`, error.code);
  });
}

function failureOf(error: unknown, { file, context, credential }: Candidate): string {
  if (!(error instanceof UserError || error instanceof ClusterError)) throw error;
  const silent = error instanceof UserError ? error.code === "unavailable" : error.reason === "Unreachable";
  const local = silent && isLoopback(hostOf(new URL(credential.server)));
  return `${file} (context ${context}): ${error.message}${local ? " To reach it at another address: --api-server URL" : ""}`;
}

function summaryOf({ result, cluster: { metadata, status } }: Output<"importCluster">): string {
  const done = { created: "imported", renewed: "imported again", unchanged: "unchanged" }[result];
  return `Cluster ${metadata.name} ${done}: ${status.distribution} ${status.version}, ${count(status.nodes ?? 0, "node")}`;
}

export async function importClusters(name: string | undefined, options: ImportOptions): Promise<number> {
  const { kubeconfig, context, allContexts = false, serviceAccount, output } = options;
  const terms = { labels: labelsFrom(options.label), namespaces: namespacesOf(options.namespace), serviceAccount };
  const { contexts, problems } = await loadContexts({ kubeconfig, contexts: context, allContexts, env: process.env });
  const candidates = candidatesFrom(contexts, name, options.apiServer);
  const total = candidates.length + problems.length;
  const items: ClusterItem[] = [];
  const errors: string[] = [];
  const counter = (): string => (total > 1 ? `[${items.length + errors.length}/${total}] ` : "");
  const failed = (message: string): void => {
    errors.push(message);
    say(`${counter()}error: ${message}`);
  };
  problems.forEach(failed);

  await withSession(options, "create", async ({ api }) => {
    // A pipeline that cannot be reached, or that refuses the token, is one error and not one for each cluster.
    await api.listTokens({ limit: 1 });
    await inParallel(candidates, AT_ONCE, async (candidate) => {
      const imported = await importOne(api, candidate, terms).catch((error: unknown) =>
        failed(failureOf(error, candidate)),
      );
      if (!imported) return;
      items.push(imported.cluster);
      (output || total > 1 ? say : print)(`${counter()}${summaryOf(imported)}`);
      warn(...imported.warnings.map((warning) => `${candidate.name}: ${warning}`));
    });
  });
  items.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  if (output) await printData({ items, errors }, output);
  else if (total > 1) print(`Imported ${items.length} of ${count(total, "cluster")}.`);
  return errors.length > 0 ? EXIT.badInput : EXIT.done;
}
