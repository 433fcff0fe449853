import { demoteUnmatched } from "../../shared/engine/preview/unmatched.ts";
import { withFleetBlockers } from "../../shared/engine/rollout/fleet-blockers.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { Preview } from "../../shared/model/api/views.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, say, warn } from "../output/messages.ts";
import { blockerCount, nodesToChange, previewText } from "../output/preview-text.ts";
import type { Format } from "../output/statuses.ts";
import { type Whereabouts, withSession } from "../session.ts";
import { type ClusterFlags, namedClusters, namesContexts } from "./named-clusters.ts";
import { located, readWork, type WorkFlags } from "./resources.ts";

export interface PlanOptions extends Whereabouts, ClusterFlags, WorkFlags {
  detailedExitcode?: boolean;
  output?: Format;
}

/** Whoever has imported a fleet, and plans an Upgrade without naming a cluster, means that fleet. */
async function meansFleet(api: Api, options: PlanOptions, resources: Resource[]): Promise<boolean> {
  if (namesContexts(options) || !resources.some(({ kind }) => kind === "Upgrade")) return false;
  const { items } = await api.listClusters({});
  return items.some(({ status }) => !status.fromRun && status.reason !== "NotImported");
}

export async function allPages(api: Api, input: Input<"preview">): Promise<Preview[]> {
  const first = await api.preview(input);
  say(...first.notes);
  warn(...first.warnings);
  for (let after = first.next; after !== undefined; ) {
    const { items, next } = await api.preview({ ...input, after });
    for (const [index, { clusters }] of items.entries()) first.items[index]?.clusters.push(...clusters);
    after = next;
  }
  const upgrades = input.resources.filter((resource) => resource.kind === "Upgrade");
  return first.items.map((item) => {
    const preview = { ...item, clusters: demoteUnmatched(item.clusters) };
    // The server adds these itself when one page holds every cluster.
    const given = upgrades.find(({ metadata }) => metadata.name === item.upgrade);
    const spec = first.next === undefined ? undefined : given?.spec;
    return spec ? withFleetBlockers(preview, spec, input.clusters !== undefined) : preview;
  });
}

/** Stage by stage, as they would go. */
function inOrder(preview: Preview, resources: Resource[]): Preview {
  const upgrade = resources
    .filter((resource) => resource.kind === "Upgrade")
    .find(({ metadata }) => metadata.name === preview.upgrade);
  const stages = [...(upgrade?.spec.stages ?? []).map(({ name }) => name), undefined];
  return {
    ...preview,
    clusters: preview.clusters.toSorted((a, b) => stages.indexOf(a.stage) - stages.indexOf(b.stage)),
  };
}

export async function plan(options: PlanOptions): Promise<number> {
  const { input, resources, ignore } = await readWork(options);
  const found = await withSession(options, "snapshot", async ({ api }) => {
    const asApply = (!options.imported && (await meansFleet(api, options, input.resources))) || undefined;
    const clusters = await namedClusters({ ...options, imported: options.imported || asApply });
    return located(input, allPages(api, { resources, ignore, clusters, asApply }));
  });
  const items = found.map((preview) => inOrder(preview, resources));
  if (options.output) await printData({ items }, options.output);
  else print(...previewText(items));
  if (blockerCount(items) > 0) return EXIT.failed;
  return options.detailedExitcode && nodesToChange(items) > 0 ? EXIT.foundWork : EXIT.done;
}
