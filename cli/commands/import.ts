import pMap from "p-map";
import { clusterName } from "../../runtime/agent/config.ts";
import { checkClusterIdentity } from "../../shared/engine/cluster-identity.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { serviceAccountCredential } from "../../shared/kube/service-account.ts";
import type { ClusterItem } from "../../shared/model/api/items.ts";
import type { Api, ImportInput, Output } from "../../shared/model/api/operations.ts";
import { timeZoneSchema } from "../../shared/model/calendar.ts";
import { type Credential, credentialSchema } from "../../shared/model/credential.ts";
import { shortNameSchema } from "../../shared/model/names.ts";
import { count, listOf, quoted } from "../../shared/text/wording.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { parseDuration } from "../../shared/time/duration.ts";
import { parseNamespaces } from "../arguments.ts";
import { EXIT } from "../exit.ts";
import { clusterNameOf, type LoadedContext, loadContexts } from "../kubeconfig/load-contexts.ts";
import { savedLogin, withReusableToken } from "../kubeconfig/share-login.ts";
import { print, printData, printResult, say, warn } from "../output/print.ts";
import type { ClusterFlags } from "../run-input.ts";
import { listAll, type PipelineFlags, withSession } from "../session.ts";
import { parseLabels } from "./label.ts";

interface NamedContext extends LoadedContext {
  name: string;
}

interface SettingsFlags {
  label: string[];
  timeZone?: string;
}

function parseSettings({ label, timeZone }: SettingsFlags): Pick<ImportInput, "labels" | "timeZone"> {
  const fault = timeZone === undefined ? undefined : timeZoneSchema.safeParse(timeZone).error;
  if (fault) throw new UserError(`--time-zone ${fault.issues[0]?.message}`);
  return { labels: parseLabels(label, "--label"), timeZone };
}

function withServer(credential: Credential, apiServer: string): Credential {
  if (!credentialSchema.shape.server.safeParse(apiServer).success) {
    throw new UserError("--api-server is not a URL. Write one like https://edge-1.example.com:6443.");
  }
  return { ...credential, server: apiServer };
}

function nameContexts(
  contexts: LoadedContext[],
  name: string | undefined,
  apiServer: string | undefined,
): NamedContext[] {
  const single = name === undefined ? apiServer && "--api-server" : "A name";
  if (single && contexts.length > 1) {
    const found = listOf(contexts.map(clusterNameOf));
    throw new UserError(
      `${single} is for one cluster, and there are ${contexts.length}: ${found}. Choose one with --kubeconfig FILE or --context.`,
    );
  }
  const fault = name === undefined ? undefined : shortNameSchema.safeParse(name).error;
  if (fault) throw new UserError(`The cluster's name ${fault.issues[0]?.message}`);
  return contexts.map((each) => ({
    ...each,
    name: name ?? clusterNameOf(each),
    credential: apiServer === undefined ? each.credential : withServer(each.credential, apiServer),
  }));
}

type Importer = (input: ImportInput & { namespaces: string[] }) => Promise<Output<"importCluster">>;

/** The administrator's credential is used here, and never reaches the pipeline. */
async function createAccountImporter(api: Api): Promise<Importer> {
  const known = (await listAll((after) => api.listClusters({ after, limit: 500 }))).filter(
    ({ status }) => !status.fromRun,
  );
  return async (input) => {
    const { name, credential: admin, namespaces } = input;
    // The pipeline checks this too, but only once the account has been made.
    const checkIdentity = (uid: string): void =>
      checkClusterIdentity(
        { name, uid },
        known.find(({ status }) => status.uid === uid)?.metadata.name,
        known.find(({ metadata }) => metadata.name === name)?.status,
      );
    const credential = await serviceAccountCredential(admin, namespaces, checkIdentity, {
      clock: systemClock,
      savedLogin,
    });
    return api.importCluster({ ...input, credential }).catch((error: unknown) => {
      if (!(error instanceof UserError)) throw error;
      throw new UserError(`${error.message} (The account kube-system/fleetroll is in that cluster now.)`, error.code);
    });
  };
}

const IMPORTS_AT_ONCE = 32;

export interface ImportOptions extends PipelineFlags, ClusterFlags, SettingsFlags {
  namespace: string[];
  apiServer?: string;
  serviceAccount?: boolean;
}

function describeFailure(error: unknown, { file, context, credential }: NamedContext): string {
  if (!(error instanceof UserError || error instanceof ClusterError)) throw error;
  const unreachable = error instanceof UserError ? error.code === "unavailable" : error.reason === "Unreachable";
  const remedy =
    unreachable && isLoopback(hostOf(new URL(credential.server)))
      ? " k3s and RKE2 write 127.0.0.1 into their kubeconfigs. If the cluster is not on this machine, give its own address with --api-server URL."
      : "";
  return `${file} (context ${context}): ${error.message}${remedy}`;
}

function describeImport({ result, cluster: { metadata, status } }: Output<"importCluster">): string {
  const done = { created: "imported", renewed: "imported again", unchanged: "unchanged" }[result];
  return `Cluster ${metadata.name} ${done}: ${status.distribution} ${status.version}, ${count(status.nodes ?? 0, "node")}`;
}

export async function importClusters(name: string | undefined, options: ImportOptions): Promise<number> {
  const { kubeconfig, context, allContexts = false, serviceAccount, output } = options;
  const settings = { ...parseSettings(options), namespaces: parseNamespaces(options.namespace) };
  const { contexts, problems } = await loadContexts({ kubeconfig, contexts: context, allContexts, env: process.env });
  const candidates = nameContexts(contexts, name, options.apiServer);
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
    // Fails once, instead of once for each cluster, if the pipeline is unreachable or refuses the token.
    await api.listTokens({ limit: 1 });
    const importOne: Importer = serviceAccount ? await createAccountImporter(api) : api.importCluster;
    await pMap(
      candidates,
      async (candidate) => {
        const credential = serviceAccount ? candidate.credential : await withReusableToken(candidate.credential);
        const input = { name: candidate.name, credential, ...settings };
        const imported = await importOne(input).catch((error: unknown) => failed(describeFailure(error, candidate)));
        if (!imported) return;
        items.push(imported.cluster);
        (output || total > 1 ? say : print)(`${counter()}${describeImport(imported)}`);
        warn(...imported.warnings.map((warning) => (total > 1 ? `${candidate.name}: ${warning}` : warning)));
      },
      { concurrency: IMPORTS_AT_ONCE },
    );
  });
  items.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  if (output) await printData({ items, errors }, output);
  else if (total > 1) print(`Imported ${items.length} of ${count(total, "cluster")}.`);
  return errors.length > 0 ? EXIT.badInput : EXIT.done;
}

export async function importAgent(
  given: string | undefined,
  options: PipelineFlags & SettingsFlags & { grace?: string },
): Promise<void> {
  const { grace } = options;
  if (given === undefined) throw new UserError("--agent needs the cluster's name: fleetroll import NAME --agent");
  if (grace !== undefined && parseDuration(grace) === undefined)
    throw new UserError(`--grace ${quoted(grace)} is not a duration; write one like 12h or 7d.`);
  const input = { name: clusterName(given), ...parseSettings(options), grace };
  const { name, token, warnings } = await withSession(options, "create", ({ api }) => api.importAgent(input));
  await printResult(options, { name, token }, [token]);
  say(`That is the token of the agent of cluster ${name}. Only its hash is kept, so it is not shown again.`);
  if (warnings.length > 0) warn(...warnings);
  else say(`To install the agent there: fleetroll manifest --agent --image IMAGE`);
}
