import * as z from "zod";
import { clusterStateSchema, pageOf, upgradeStateSchema } from "../../shared/model/api/replies.ts";
import { call } from "./call.ts";

const MAX_PER_PAGE = 500;

const metadata = z.object({ name: z.string(), labels: z.record(z.string(), z.string()).default({}) });

const clusterSchema = z.object({
  metadata,
  spec: z.object({ paused: z.boolean().optional() }),
  status: clusterStateSchema,
});
export type Cluster = z.infer<typeof clusterSchema>;

const upgradeSchema = z.object({ metadata, status: upgradeStateSchema });
export type Upgrade = z.infer<typeof upgradeSchema>;

const [clusterPage, upgradePage] = [pageOf(clusterSchema), pageOf(upgradeSchema)];

export async function allPages<Item>(
  read: (after: string | undefined) => Promise<{ items: Item[]; next?: string }>,
  onMore?: (soFar: Item[]) => void,
): Promise<Item[]> {
  let page = await read(undefined);
  let all = page.items;
  while (page.next !== undefined) {
    onMore?.(all);
    page = await read(page.next);
    all = all.concat(page.items);
  }
  return all;
}

export function readUpgrades(): Promise<Upgrade[]> {
  return allPages((after) => call("listUpgrades", { after }, upgradePage));
}

export function readClusters(onMore: (soFar: Cluster[]) => void): Promise<Cluster[]> {
  return allPages((after) => call("listClusters", { after, limit: MAX_PER_PAGE }, clusterPage), onMore);
}

export async function readCluster(name: string): Promise<Cluster | undefined> {
  return (await call("listClusters", { name }, clusterPage)).items[0];
}

export async function hasClusters(): Promise<boolean> {
  const { items, next } = await call("listClusters", { limit: 1 }, clusterPage);
  return items.length > 0 || next !== undefined;
}
