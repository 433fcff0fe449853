import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL } from "../../model/labels.ts";
import type { RivalPod } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { listObjects } from "../fetch-objects.ts";
import { anyObjectSchema } from "../views/metadata.ts";

export async function readRivalPods(api: ApiClient): Promise<RivalPod[]> {
  const query = {
    // The controller's own pod has no node label.
    labelSelector: `${NODE_LABEL},${CONTROLLER_LABEL},${CONTROLLER_LABEL}!=${CONTROLLER_NAME}`,
    fieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
  };
  const { items } = await listObjects(api, { path: pathOf("pods"), query }, anyObjectSchema);
  return items.map(({ metadata: { namespace, name, labels } }) => ({
    namespace,
    name,
    node: labels[NODE_LABEL] ?? "",
  }));
}
