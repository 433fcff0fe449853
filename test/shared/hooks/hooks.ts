import type { WebAnswer, WebProblem, WebRequest } from "../../../shared/http/request.ts";
import { AlertmanagerModel } from "../../support/alertmanager-model.ts";
import { documents, useFleet } from "../../support/sandbox-fleet.ts";

export const UP = { upgrade: "up" };
export const BEGIN = { name: "begin", when: "beforeCluster", http: { url: "https://cmdb.test/$(CLUSTER)/begin" } };
export const END = { name: "end", when: "afterCluster", http: { url: "https://cmdb.test/$(CLUSTER)/end" } };
export const SMOKE = { name: "smoke", when: "afterCluster", job: { image: "example/smoke:1", command: ["./check"] } };
export const QUIET = { name: "quiet", silence: { url: "https://alerts.test", matchers: ['cluster="$(CLUSTER)"'] } };

/** A sandbox fleet, with a receiver at cmdb.test and an Alertmanager at alerts.test. */
export async function useHooks(...settings: Parameters<typeof useFleet>) {
  const t = await useFleet(settings[0], { workers: 1, jobMs: 20_000, ...settings[1] });
  const alertmanager = new AlertmanagerModel(() => t.world.timeline.now());
  const calls: {
    at: number;
    url: URL;
    headers: Record<string, string>;
    body: string;
    data: Record<string, string>;
    status: number;
  }[] = [];
  const server = {
    /** The receiver's status, by the last part of the path. */
    statuses: {} as Record<string, number>,
    /** Wraps each request to either server. */
    around: (_url: URL, _request: WebRequest, answer: () => WebAnswer): WebAnswer | WebProblem => answer(),
  };
  t.home.outside.web.request = async (url, request) =>
    server.around(url, request, () => {
      if (url.host === "alerts.test") return alertmanager.request(url, request);
      const { headers, body } = request;
      const status = server.statuses[url.pathname.split("/").at(-1)] ?? 204;
      calls.push({ at: t.world.timeline.now(), url, headers, body, data: JSON.parse(body).data, status });
      return { status, headers: {}, body: "" };
    });
  return {
    ...t,
    edge: t.clusters.edge,
    alertmanager,
    server,
    calls,
    apply: (hooks: object[], spec: object = {}, planSpec?: object) =>
      t.home.apply(documents({ hooks, ...spec }, planSpec)),
    /** What the receiver has accepted, as "edge begin" and "edge end Failed JobFailed". */
    told: () =>
      calls.flatMap(({ status, data: { cluster, hook, outcome, reason } }) =>
        status < 300 ? [cluster, hook, outcome, reason].filter(Boolean).join(" ") : [],
      ),
    /** The names of the hooks whose Jobs were created in that cluster. */
    hookJobs: (name = "edge") =>
      t.clusters[name].history.flatMap((entry) =>
        entry.type === "jobCreated" && entry.step === "hook" ? entry.plan : [],
      ),
  };
}
