import { createHash } from "node:crypto";
import pMap from "p-map";
import * as z from "zod";
import type { ClaimView, Place, Read } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { parseReply } from "../api-reply.ts";
import { getObject } from "../fetch-objects.ts";
import { listOf, section, text } from "../views/metadata.ts";

const AT_ONCE = 8;
const ONE_PAGE = 50;

const claimSchema = z.object({ spec: section({ volumeName: text }) });
const volumeSchema = z.object({
  spec: section({ csi: z.object({ driver: text, volumeHandle: text }).nullish() }),
});
const attachmentSchema = z.object({
  spec: section({ nodeName: text, source: section({ persistentVolumeName: text }) }),
});
const pageSchema = z.object({ metadata: section({ continue: text }), items: listOf(attachmentSchema) });

export function readClaims(api: ApiClient, claims: Place[]): Promise<ClaimView[]> {
  return pMap(
    claims,
    async (claim): Promise<ClaimView> => {
      const volume = (await getObject(api, pathOf("persistentvolumeclaims", claim), claimSchema))?.spec.volumeName;
      if (!volume) return claim;
      const csi = (await getObject(api, pathOf("persistentvolumes", { name: volume }), volumeSchema))?.spec.csi;
      return { ...claim, volume, ...(csi && { csi: { driver: csi.driver, handle: csi.volumeHandle } }) };
    },
    { concurrency: AT_ONCE },
  );
}

/** No selector finds a node's VolumeAttachments. Where one page does not hold them all, each is asked for by name. */
export async function readAttachments(api: ApiClient, { node, volumes }: Read<"attachments">): Promise<string[]> {
  const query = { limit: String(ONE_PAGE) };
  const page = parseReply(await api.request({ method: "GET", path: pathOf("volumeattachments"), query }), pageSchema);
  const listed = page.items.flatMap(({ spec }) => (spec.nodeName === node ? spec.source.persistentVolumeName : []));
  const found = await pMap(
    volumes,
    async ({ volume, csi }): Promise<string[]> => {
      if (listed.includes(volume)) return [volume];
      if (!page.metadata.continue || !csi) return [];
      // As Kubernetes' attach-detach controller names it.
      const name = `csi-${createHash("sha256").update(`${csi.handle}${csi.driver}${node}`).digest("hex")}`;
      return (await getObject(api, pathOf("volumeattachments", { name }), attachmentSchema)) ? [volume] : [];
    },
    { concurrency: AT_ONCE },
  );
  return found.flat();
}
