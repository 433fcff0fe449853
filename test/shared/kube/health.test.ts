import { expect, it } from "vitest";
import { settingsIn } from "../../../shared/kube/views/node.ts";
import { failure, startStub } from "./stub-server.ts";

const METRIC = "apiserver_requested_deprecated_apis";
const UNREAD = { unread: expect.any(String) };

async function answerTo(kind: string, reply: object | undefined, options = {}) {
  return (await startStub(() => reply)).client({}, options).read({ kind });
}

it.each([
  [
    { status: 500, body: "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\nreadyz check failed\n" },
    { ready: false, failing: ["[-]etcd failed: reason withheld"] },
  ],
  [
    { status: 503, body: "<html>" },
    { ready: false, failing: [] },
  ],
  [
    { status: 200, body: "[-]odd\n" },
    { ready: true, failing: [] },
  ],
  [{ status: 404, body: "not found" }, UNREAD],
  [failure(403), UNREAD],
])("/readyz is judged by its status: %j", async (reply, answer) => {
  expect(await answerTo("readiness", reply)).toEqual(answer);
});

it("finds the deprecated APIs among megabytes of metrics", async () => {
  const filler = 'apiserver_request_total{code="200",removed_release="1.30"} 1\n'.repeat(50_000);
  const wanted = [
    `# TYPE ${METRIC} gauge`,
    `${METRIC}{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1`,
    `${METRIC}{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="status",version="v1beta1"} 1`,
  ];
  expect(await answerTo("deprecatedApis", { status: 200, body: `${filler}${wanted.join("\n")}\n${filler}` })).toEqual({
    apis: [
      { apiVersion: "v1", resource: "endpoints", removedIn: "" },
      { apiVersion: "networking.k8s.io/v1beta1", resource: "servicecidrs/status", removedIn: "1.37" },
    ],
  });
});

it.each([{ status: 200, body: "<html>Log in</html>\n" }, failure(403), failure(404), undefined])(
  "does not take %j for metrics that show no deprecated API",
  async (reply) => {
    expect(await answerTo("deprecatedApis", reply, reply ? {} : { callDeadlineMs: 200 })).toEqual(UNREAD);
  },
);

it.each([
  [
    '["server","--kubelet-arg","max-pods=250","--kubelet-arg=--cloud-config=/x","--etcd-arg","a"]',
    ["max-pods", "cloud-config"],
  ],
  ['["agent","--kubelet-arg"]', []],
  ["--kubelet-arg a", []],
])("reads the names of the kubelet's flags in %s", (args, names) => {
  expect(settingsIn({ "rke2.io/node-args": args }).kubeletFlags ?? []).toEqual(names);
});

it.each([
  [["--ingress-controller", "ingress-nginx"], {}, { ingressControllers: ["ingress-nginx"] }],
  [["--ingress-controller=traefik,ingress-nginx"], {}, { ingressControllers: ["traefik", "ingress-nginx"] }],
  [[], { RKE2_INGRESS_CONTROLLER: "ingress-nginx" }, { ingressControllers: ["ingress-nginx"] }],
  [["--ingress-controller", "none"], { RKE2_INGRESS_CONTROLLER: "ingress-nginx" }, { ingressControllers: ["none"] }],
  [["--kube-apiserver-arg", "cloud-provider=x"], {}, { componentFlags: { "kube-apiserver": ["cloud-provider"] } }],
  [["--disable", "rke2-ingress-nginx"], {}, {}],
])("reads an RKE2 server's settings in %j and %j", (args, env, settings) => {
  const annotations = {
    "rke2.io/node-args": JSON.stringify(["server", ...args]),
    "rke2.io/node-env": JSON.stringify(env),
  };
  expect(settingsIn(annotations)).toEqual(settings);
});
