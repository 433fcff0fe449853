import pMap from "p-map";
import { ClusterError, UserError } from "../../shared/errors.ts";
import { loopbackHint } from "../../shared/kube/connection-errors.ts";
import type { ClusterItem } from "../../shared/model/api/items.ts";
import type { Output } from "../../shared/model/api/operations.ts";
import { count } from "../../shared/text/wording.ts";
import { EXIT } from "../exit.ts";
import { loadContexts } from "../kubeconfig/load-contexts.ts";
import { withReusableToken } from "../kubeconfig/share-login.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, withSession } from "../session.ts";
import { accountImporter, type Importer } from "./import-account.ts";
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

function failureOf(error: unknown, { file, context, credential }: Candidate): string {
  if (!(error instanceof UserError || error instanceof ClusterError)) throw error;
  const silent = error instanceof UserError ? error.code === "unavailable" : error.reason === "Unreachable";
  const hint = silent ? loopbackHint(credential.server) : "";
  const remedy = hint && `${error.message.includes(hint) ? "" : hint} Or give that address with --api-server URL.`;
  return `${file} (context ${context}): ${error.message}${remedy}`;
}

function summaryOf({ result, cluster: { metadata, status } }: Output<"importCluster">): string {
  const done = { created: "imported", renewed: "imported again", unchanged: "unchanged" }[result];
  return `Cluster ${metadata.name} ${done}: ${status.distribution} ${status.version}, ${count(status.nodes ?? 0, "node")}`;
}

export async function importClusters(name: string | undefined, options: ImportOptions): Promise<number> {
  const { kubeconfig, context, allContexts = false, serviceAccount, output } = options;
  const terms = { labels: labelsFrom(options.label), namespaces: namespacesOf(options.namespace) };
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
    const importOne: Importer = serviceAccount ? await accountImporter(api) : api.importCluster;
    await pMap(
      candidates,
      async (candidate) => {
        const credential = serviceAccount ? candidate.credential : await withReusableToken(candidate.credential);
        const input = { name: candidate.name, credential, ...terms };
        const imported = await importOne(input).catch((error: unknown) => failed(failureOf(error, candidate)));
        if (!imported) return;
        items.push(imported.cluster);
        (output || total > 1 ? say : print)(`${counter()}${summaryOf(imported)}`);
        warn(...imported.warnings.map((warning) => (total > 1 ? `${candidate.name}: ${warning}` : warning)));
      },
      { concurrency: AT_ONCE },
    );
  });
  items.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  if (output) await printData({ items, errors }, output);
  else if (total > 1) print(`Imported ${items.length} of ${count(total, "cluster")}.`);
  return errors.length > 0 ? EXIT.badInput : EXIT.done;
}
