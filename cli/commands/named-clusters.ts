import { UserError } from "../../shared/errors.ts";
import type { ImportInput } from "../../shared/model/api/operations.ts";
import { CALL_DEADLINE_MS } from "../../shared/model/cluster-client.ts";
import { clusterNameOf, loadContexts } from "../kubeconfig/load-contexts.ts";

export interface ClusterFlags {
  kubeconfig?: string;
  context: string[];
  allContexts?: boolean;
  imported?: boolean;
}

export function namesContexts({ kubeconfig, context, allContexts }: ClusterFlags): boolean {
  return kubeconfig !== undefined || context.length > 0 || allContexts === true;
}

/** The clusters that `run` or `plan` is to act on. Nothing, for all that are imported. */
export async function namedClusters(flags: ClusterFlags, deadline = Infinity): Promise<ImportInput[] | undefined> {
  const { kubeconfig, context, allContexts = false, imported } = flags;
  if (imported && namesContexts(flags)) {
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
