import { demoteUnmatched, withFleetBlockers } from "../../shared/engine/rollout/fleet-blockers.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { Preview } from "../../shared/model/api/views.ts";
import type { Resource } from "../../shared/model/resource.ts";
import type { UpgradeSpec } from "../../shared/model/upgrade.ts";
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
}

/** With an Upgrade in the files and no kubeconfig flag, `plan` uses the imported clusters if there are any. */
async function defaultsToFleet(api: Api, options: PlanOptions, resources: Resource[]): Promise<boolean> {
  if (hasKubeconfigFlags(options) || !resources.some(({ kind }) => kind === "Upgrade")) return false;
  const { items } = await api.listClusters({});
  return items.some(({ status }) => !status.fromRun && status.reason !== "NotImported");
}

function upgradeSpec(resources: Resource[], name: string): UpgradeSpec | undefined {
  return resources.filter((each) => each.kind === "Upgrade").find(({ metadata }) => metadata.name === name)?.spec;
}

export async function previewAllPages(api: Api, input: Input<"preview">): Promise<Preview[]> {
  const first = await api.preview(input);
  say(...first.notes);
  warn(...first.warnings);
  for (let after = first.next; after !== undefined; ) {
    const { items, next } = await api.preview({ ...input, after });
    for (const [index, { clusters }] of items.entries()) first.items[index]?.clusters.push(...clusters);
    after = next;
  }
  return first.items.map((item) => {
    const preview = { ...item, clusters: demoteUnmatched(item.clusters) };
    // The server adds these itself when one page holds every cluster.
    const spec = first.next === undefined ? undefined : upgradeSpec(input.resources, item.upgrade);
    return spec ? withFleetBlockers(preview, spec, input.clusters !== undefined) : preview;
  });
}

function sortByStage(preview: Preview, resources: Resource[]): Preview {
  const stages = [...(upgradeSpec(resources, preview.upgrade)?.stages ?? []).map(({ name }) => name), undefined];
  const clusters = preview.clusters.toSorted((a, b) => stages.indexOf(a.stage) - stages.indexOf(b.stage));
  return { ...preview, clusters };
}

export async function plan(options: PlanOptions): Promise<number> {
  const { input, resources, ignore } = await readRunInput(options);
  const found = await withSession(options, "snapshot", async ({ api }) => {
    const asApply = (!options.imported && (await defaultsToFleet(api, options, input.resources))) || undefined;
    const clusters = await loadClusters({ ...options, imported: options.imported || asApply });
    return withLocations(input, previewAllPages(api, { resources, ignore, clusters, asApply }));
  });
  const items = found.map((preview) => sortByStage(preview, resources));
  if (options.output) await printData({ items }, options.output);
  else print(...formatPreview(items));
  if (blockerCount(items) > 0) return EXIT.failed;
  return options.detailedExitcode && nodesToChange(items) > 0 ? EXIT.foundWork : EXIT.done;
}
