import type { HandlerContext } from "../handler-context.ts";
import { parseWebUrl } from "../http/request.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import { CLUSTER_PLACEHOLDER } from "../model/check.ts";
import type { CheckResult } from "../model/check-result.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { Check } from "../model/upgrade.ts";
import { maskValues } from "../secrets/mask.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { valuesInUrls } from "../secrets/values.ts";
import { openUrl } from "../state/sealed.ts";
import { askHttp } from "./http.ts";
import { loginFrom } from "./login.ts";
import { askPrometheus } from "./prometheus.ts";
import { askResource } from "./resource.ts";
import type { SecretSource } from "./stored-secret.ts";

/** Asks once. Throws a `ClusterError` when the cluster itself does not answer, which is no verdict of the check's. */
export async function evaluateCheck(
  context: HandlerContext & SecretSource,
  check: Check,
  cluster: ClusterRecord,
  client: BorrowedClient,
): Promise<CheckResult> {
  const { resource, prometheus, http } = check;
  if (resource) return askResource(client, resource);

  const address = await openUrl(context, (prometheus ?? http)?.url ?? "", "check");
  if (address === undefined) return { result: "unknown", message: `its url ${URL_LOST}; apply the Upgrade again` };
  const url = parseWebUrl(filled(address, encodeURIComponent(cluster.name)));
  if (!url) {
    return {
      result: "unknown",
      message: `its url is no URL with ${cluster.name} for ${CLUSTER_PLACEHOLDER}; correct it`,
    };
  }
  const login = await loginFrom(context, check.secret);
  if ("problem" in login) return { result: "unknown", message: login.problem };
  if (!prometheus) return askHttp(context.web, url, login);
  const mask = (text: string): string => maskValues(login.mask(text), valuesInUrls(address));
  // A cluster's name has only letters, digits, "-" and ".", so it cannot end a string of PromQL.
  return askPrometheus(context.web, url, filled(prometheus.query, cluster.name), { ...login, mask });
}

function filled(template: string, cluster: string): string {
  return template.split(CLUSTER_PLACEHOLDER).join(cluster);
}
