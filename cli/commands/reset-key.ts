import { adoptKey, type Home, homePath, openHome } from "../../runtime/embedded/home/home.ts";
import { unlessLost } from "../../shared/adapters/vault.ts";
import { UserError } from "../../shared/errors.ts";
import { secretUrlsOf } from "../../shared/secrets/urls.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { storedResources } from "../../shared/state/prune.ts";
import { CLUSTER, CREDENTIAL, SECRET } from "../../shared/state/record-types.ts";
import { openCredential, openSecret, openUrl } from "../../shared/state/sealed.ts";
import { createTable } from "../../shared/state/table.ts";
import { count } from "../../shared/text/wording.ts";
import { print, printData } from "../output/print.ts";
import { type PipelineFlags, resolveServer } from "../session.ts";

interface Undecryptable {
  clusters: string[];
  secrets: string[];
  /** Plans and Upgrades with a URL's login or query, as `Plan/NAME`. */
  resources?: string[];
}

async function findUndecryptable({ store, vault }: Home): Promise<Undecryptable> {
  const table = createTable(store);
  const lost: Undecryptable = { clusters: [], secrets: [] };
  for (const { name, deletedAt } of await table.all(CLUSTER, ranges.clusters)) {
    const record = deletedAt === undefined && (await table.get(CREDENTIAL, keys.credential(name)));
    if (record && !(await unlessLost(openCredential(vault, record)))) lost.clusters.push(name);
  }
  for (const record of await table.all(SECRET, ranges.secrets())) {
    if (!(await unlessLost(openSecret(vault, record)))) lost.secrets.push(`${record.namespace}/${record.name}`);
  }
  for (const resource of await storedResources(table)) {
    const urls = await Promise.all(secretUrlsOf(resource).map(({ url, use }) => openUrl({ table, vault }, url, use)));
    if (urls.includes(undefined))
      lost.resources = [...(lost.resources ?? []), `${resource.kind}/${resource.metadata.name}`];
  }
  return lost;
}

function listSteps(verb: string, noun: string, names: string[]): string[] {
  return names.length === 0 ? [] : [`${verb} ${count(names.length, noun)} again:`, ...names.map((name) => `  ${name}`)];
}

/** Deletes nothing, so it is safe to repeat, and still works if the old key is found and put back. */
export async function resetKey(options: PipelineFlags): Promise<void> {
  if (resolveServer(options, process.env) !== undefined)
    throw new UserError("reset-key works on a home, not through a server. Run it on that machine, with --home.");
  const path = homePath(options.home, process.env);
  await adoptKey(path);
  const home = await openHome(path, "existing");
  const lost = await findUndecryptable(home).finally(() => home.close());
  const steps = [
    ...listSteps("Import", "cluster", lost.clusters),
    ...listSteps("Apply", "Secret", lost.secrets),
    ...listSteps("Apply", "resource", lost.resources ?? []),
  ];
  if (options.output) await printData(lost, options.output);
  else if (steps.length === 0) print(`The key in ${path} decrypts all that is stored.`);
  else print(`${path} can be used again, but its key does not decrypt all that is stored.`, ...steps);
}
