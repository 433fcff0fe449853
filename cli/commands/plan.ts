import { judgeFleet } from "../../shared/engine/rollout/fleet-blockers.ts";
import { UserError } from "../../shared/errors.ts";
import { type Api, CLUSTERS_PER_PAGE, type Input } from "../../shared/model/api/operations.ts";
import type { Preview } from "../../shared/model/api/views.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { EXIT } from "../exit.ts";
import { blockerCount, formatPreview, nodesToChange } from "../output/preview.ts";
import { print, printData, say, warn } from "../output/print.ts";
import {
  type ClusterFlags,
  hasKubeconfigFlags,
  loadClusters,
  type RunInputFlags,
  readRunInput,
  withLocations,
} from "../run-input.ts";
import { type PipelineFlags, withSession } from "../session.ts";

export interface PlanOptions extends PipelineFlags, ClusterFlags, RunInputFlags {
  detailedExitcode?: boolean;
  details?: boolean;
}

/** With an Upgrade in the files and no kubeconfig flag, `plan` uses the imported clusters if there are any. */
async function defaultsToFleet(api: Api, options: PlanOptions, resources: Resource[]): Promise<boolean> {
  if (hasKubeconfigFlags(options) || !resources.some(({ kind }) => kind === "Upgrade")) return false;
  const { items } = await api.listClusters({});
  return items.some(({ status }) => !status.fromRun && status.reason !== "NotImported");
}

/** Gives the resources that each later page needs, if it is asked in order. */
function pagedResources(resources: Resource[]): (after: string) => Pick<Input<"preview">, "resources" | "through"> {
  const others = resources.filter(({ kind }) => kind !== "Cluster");
  const clusters = resources
    .filter(({ kind }) => kind === "Cluster")
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  let from = 0;
  return (after) => {
    while (from < clusters.length && (clusters[from]?.metadata.name ?? "") <= after) from++;
    const own = clusters.slice(from, from + CLUSTERS_PER_PAGE);
    const isLast = from + own.length === clusters.length;
    return { resources: [...others, ...own], through: isLast ? undefined : own.at(-1)?.metadata.name };
  };
}

export async function previewAllPages(api: Api, input: Input<"preview">): Promise<Preview[]> {
  const first = await api.preview(input);
  say(...first.notes);
  warn(...first.warnings);
  // The server judges the fleet itself when one page holds every cluster.
  if (first.next === undefined) return first.items;
  const resourcesAfter = pagedResources(input.resources);
  for (let page = first; page.next !== undefined; ) {
    const { next: after, resolved } = page;
    page = await api.preview({ ...input, after, resolved, ...(resolved && resourcesAfter(after)) });
    for (const { upgrade, clusters } of page.items)
      first.items.find((item) => item.upgrade === upgrade)?.clusters.push(...clusters);
  }
  return first.items.map((item) => judgeFleet(item, input.clusters !== undefined));
}

function sortByStage(preview: Preview): Preview {
  const stages = [...(preview.stages ?? []).map(({ name }) => name), undefined];
  const clusters = preview.clusters.toSorted((a, b) => stages.indexOf(a.stage) - stages.indexOf(b.stage));
  return { ...preview, clusters };
}

export async function plan(options: PlanOptions): Promise<number> {
  const { input, resources, ignore } = await readRunInput(options, { mayLackUpgrade: true });
  const ofApplied = !resources.some(({ kind }) => kind === "Upgrade");
  if (ofApplied && (hasKubeconfigFlags(options) || ignore)) {
    throw new UserError(
      `The files have no Plan and no Upgrade, so plan shows the applied Upgrades on the imported clusters. Leave out ${ignore ? "--ignore" : "--kubeconfig, --context and --all-contexts"}, or add --to VERSION.`,
    );
  }
  const found = await withSession(options, "snapshot", async ({ api }) => {
    const asApply =
      ofApplied || (!options.imported && (await defaultsToFleet(api, options, input.resources))) || undefined;
    const clusters = await loadClusters({ ...options, imported: options.imported || asApply });
    return withLocations(input, previewAllPages(api, { resources, ignore, clusters, asApply }));
  });
  if (ofApplied && found.length === 0) say("No Upgrade is applied, so these files would start nothing.");
  const items = found.map(sortByStage);
  if (options.output) await printData({ items }, options.output);
  // Joined, since the details of a large fleet have more lines than a call takes arguments.
  else print(formatPreview(items, options.details).join("\n"));
  if (blockerCount(items) > 0) return EXIT.failed;
  return options.detailedExitcode && nodesToChange(items) > 0 ? EXIT.foundWork : EXIT.done;
}
