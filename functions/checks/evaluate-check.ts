import { CLUSTER_PLACEHOLDER } from "../../shared/model/check.ts";
import type { CheckResult } from "../../shared/model/check-result.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import type { Check } from "../../shared/model/upgrade.ts";
import { parseWebUrl } from "../../shared/web-calls/request.ts";
import type { Context } from "../context.ts";
import type { BorrowedLink } from "../links.ts";
import { askHttp } from "./http.ts";
import { loginFrom } from "./login.ts";
import { askPrometheus } from "./prometheus.ts";
import { askResource } from "./resource.ts";

/** Asks once. Throws a `ClusterError` when the cluster itself does not answer, which is no verdict of the check's. */
export async function evaluateCheck(
  context: Context,
  check: Check,
  cluster: ClusterRecord,
  link: BorrowedLink,
): Promise<CheckResult> {
  const { resource, prometheus, http } = check;
  if (resource) return askResource(link, resource);

  const url = parseWebUrl(filled((prometheus ?? http)?.url ?? "", encodeURIComponent(cluster.name)));
  if (!url) {
    return {
      result: "unknown",
      message: `its url is no URL with ${cluster.name} for ${CLUSTER_PLACEHOLDER}; correct it`,
    };
  }
  const login = await loginFrom(context, check.secret);
  if ("problem" in login) return { result: "unknown", message: login.problem };
  if (!prometheus) return askHttp(context.web, url, login);
  // A cluster's name has only letters, digits, "-" and ".", so it cannot end a string of PromQL.
  return askPrometheus(context.web, url, filled(prometheus.query, cluster.name), login);
}

function filled(template: string, cluster: string): string {
  return template.split(CLUSTER_PLACEHOLDER).join(cluster);
}
