import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { LegacyAgentReader } from "../../../shared/agent/legacy-agent.ts";
import { readKubeadmEdits } from "../../../shared/kube/reads/kubeadm.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { server, worker } from "../../support/nodes.ts";
import { naming } from "../../support/report.ts";
import { useCluster } from "../../support/sandbox-cluster.ts";

const STOCK = parse(readFileSync(new URL("stock-manifests.yaml", import.meta.url), "utf8"));
const [API, MANAGER, SCHEDULER] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

function mirrorOf([name, { image, annotations, command, args, env, mounts }]) {
  const parts = mounts.split(" ").map((mount) => mount.split(":"));
  const volumeMounts = parts.map(([name, , mountPath]) => ({ name, mountPath }));
  return {
    metadata: { name: `${name}-s1`, labels: { component: name }, annotations },
    spec: {
      nodeName: "s1",
      containers: [{ name, image, command: command.split(" "), args, env, volumeMounts }],
      volumes: parts.map(([name, path]) => ({ name, hostPath: { path } })),
    },
  };
}

function read({ configuration, pods }) {
  const bodies = {
    "kubeadm-config": {
      metadata: { name: "kubeadm-config" },
      data: { ClusterConfiguration: stringify(configuration) },
    },
    pods: { metadata: {}, items: Object.entries(pods).map(mirrorOf) },
    deployments: { metadata: {}, items: [] },
  };
  const request = async ({ path }) => ({ status: 200, body: JSON.stringify(bodies[path.at(-1)]) });
  return readKubeadmEdits({ request } as never);
}

/** As "etcd --data-dir". */
async function editsIn(cluster): Promise<string[]> {
  const answer = await read(cluster);
  if ("unread" in answer) throw new Error(answer.unread);
  expect(answer.manifests.length).toBeGreaterThanOrEqual(3);
  return answer.manifests.flatMap(({ component, flags, volumes, knownMinor }) =>
    [...flags.map((flag) => `--${flag}`), ...volumes, ...(knownMinor ? [] : ["?"])].map(
      (each) => `${component} ${each}`,
    ),
  );
}

function stock(name = "v1.34.3 pods") {
  return structuredClone(STOCK[name]);
}

describe("a static pod has no edits", () => {
  it.each(Object.keys(STOCK))("as kubeadm %s writes it", async (name) => {
    expect(await editsIn(stock(name))).toEqual([]);
  });

  it("on a server that joined, with an external CA, and with the etcd of an earlier minor", async () => {
    const cluster = stock();
    cluster.pods.etcd = stock("v1.33.4 plain").pods.etcd;
    cluster.pods.etcd.args = ["--initial-cluster=s0=https://192.0.2.9:2380", "--initial-cluster-state=existing"];
    cluster.pods[MANAGER].command = cluster.pods[MANAGER].command.replaceAll(/(signing-\w+-file=)\S+/g, "$1");
    expect(await editsIn(cluster)).toEqual([]);
  });

  it("where the configuration is ahead of it, or merges a value into kubeadm's", async () => {
    const cluster = stock();
    cluster.configuration.scheduler.extraArgs = [{ name: "bind-address", value: "0.0.0.0" }];
    cluster.configuration.apiServer.extraArgs = [
      { name: "enable-admission-plugins", value: ",AlwaysPullImages", mergeMethod: "append" },
    ];
    cluster.pods[API].args = ["--enable-admission-plugins=NodeRestriction,AlwaysPullImages"];
    expect(await editsIn(cluster)).toEqual([]);
  });

  it("if it is an etcd that kubeadm does not manage", async () => {
    const cluster = stock("v1.34.3 external");
    cluster.pods.etcd = { ...stock().pods.etcd, args: ["--quota-backend-bytes=8589934592"] };
    expect(await editsIn(cluster)).toEqual([]);
  });
});

describe("an edit by hand", () => {
  it.each([
    [API, "--encryption-provider-config=/etc/kubernetes/pki/enc.yaml", "--encryption-provider-config"],
    [API, "--oidc-client-id hunter2", "--oidc-client-id"],
    [API, "--audit-log-maxage -1", "--audit-log-maxage"],
    [API, "--enable-admission-plugins=NodeRestriction,AlwaysPullImages", "--enable-admission-plugins"],
    [API, "--service-account-issuer=https://hunter2.test", "--service-account-issuer"],
    [API, "--advertise-address=192.0.2.99", "--advertise-address"],
    [API, "--constructor", "--constructor"],
    [MANAGER, "--node-cidr-mask-size=23", "--node-cidr-mask-size"],
    [SCHEDULER, "--bind-address=0.0.0.0", "--bind-address"],
    [SCHEDULER, "-v 4", "--v"],
    ["etcd", "--listen-client-urls=https://0.0.0.0:2379", "--listen-client-urls"],
    ["etcd", "--listen-metrics-urls=http://0.0.0.0:2381", "--listen-metrics-urls"],
    ["etcd", "--data-dir=/var/lib/restored", "--data-dir"],
  ])("of %s, %s, is found by its name alone", async (component, words, flag) => {
    const cluster = stock();
    cluster.pods[component].args = words.split(" ");
    expect(await editsIn(cluster)).toEqual([`${component} ${flag}`]);
    expect(JSON.stringify(await read(cluster))).not.toContain("hunter2");
  });

  it("is found where it gives pods a network that the configuration lacks", async () => {
    const cluster = { ...stock(), configuration: stock("v1.33.4 plain").configuration };
    expect(await editsIn(cluster)).toEqual([`${MANAGER} --allocate-node-cidrs`, `${MANAGER} --cluster-cidr`]);
  });

  it.each(["v1.30.3 args", "v1.34.3 args"])("is found where extraArgs has another value, in %s", async (name) => {
    const cluster = stock(name);
    cluster.pods[SCHEDULER].command = cluster.pods[SCHEDULER].command.replace("0.0.0.0", "192.0.2.10");
    expect(await editsIn(cluster)).toEqual([`${SCHEDULER} --bind-address`]);
  });

  it("is found in a volume that a flag needs, and in etcd's data, but not in any other", async () => {
    const cluster = stock("v1.34.3 args");
    cluster.configuration.apiServer.extraVolumes = [];
    cluster.pods[API].mounts += " timezone:/etc/localtime:/etc/localtime";
    cluster.pods.etcd.mounts = cluster.pods.etcd.mounts.replace("etcd-data:/var/lib/etcd", "etcd-data:/srv/restored");
    expect(await editsIn(cluster)).toEqual(["etcd etcd-data", `${API} authz`]);
  });

  it("is found in a variable that extraEnvs lacks", async () => {
    const cluster = stock("v1.34.3 external");
    cluster.pods[API].env = ["HTTPS_PROXY", "GOGC"].map((name) => ({ name, value: "hunter2" }));
    cluster.configuration.apiServer.extraEnvs = [{ name: "GOGC", value: "50" }];
    expect(await read(cluster)).toMatchObject({ manifests: [{ variables: ["HTTPS_PROXY"] }, {}, {}] });
  });

  it("is in doubt in a minor whose own flags are not known", async () => {
    const cluster = stock();
    cluster.pods[API].image = "registry.k8s.io/kube-apiserver:v1.99.0";
    expect(await editsIn(cluster)).toEqual([`${API} ?`]);
  });

  it("cannot be told from a configuration that is not one", async () => {
    const configuration = { apiServer: { extraArgs: "--v=2" } };
    expect(await read({ ...stock(), configuration })).toEqual({ unread: naming("kubeadm-config") });
  });
});

describe("the preflight of a kubeadm cluster", () => {
  const version = "v1.34.1";
  const TARGET = { version: "v1.34.3", revert: false };
  const FLAGS = ["audit-log-path", "encryption-provider-config"];
  const edits = ["s2", "s3"].map((node) => ({ node, component: API, flags: FLAGS, volumes: ["enc"] }));
  const WORDS = [API, "s2 and s3", "--audit-log-path, --encryption-provider-config and the volume enc"];

  function setUp(kubeadm: object, controlPlane = version) {
    const servers = ["s1", "s2", "s3"].map((name) => server(name, { version, controlPlane, roles: ["control-plane"] }));
    return useCluster([...servers, worker("w1", { version })], { kubeadm: { version: controlPlane, ...kubeadm } });
  }

  it.each([
    ["ManifestEdited", { edits }, [...WORDS, "apiServer.extraArgs and apiServer.extraVolumes"]],
    ["CoreDnsEdited", { coreDnsEdits: ["nodeSelector"] }, ["kube-system/coredns", "nodeSelector"]],
  ])("blocks as %s with no node touched, until that is ignored", async (reason, edited, words) => {
    const t = await setUp(edited);
    const message = naming(...words, "kubernetes.patches", `ignore: [${reason}]`);
    expect((await t.previewRecipe(TARGET)).blockers).toMatchObject([{ reason, message }]);

    await t.apply([], { plans: undefined, kubernetes: TARGET });
    await t.after(10 * MINUTE);
    expect(t.lines("jobCreated", "cordon")).toEqual([]);

    await t.apply([], { plans: undefined, kubernetes: TARGET, ignore: [reason] });
    expect((await t.ended()).status.phase).toBe("Succeeded");
    expect(await t.events("BlockerIgnored")).toMatchObject([{ reason }]);
  });

  it("only warns where patches may hold the same", async () => {
    const t = await setUp({ edits, coreDnsEdits: ["resources"] });
    const { blockers, warnings } = await t.previewRecipe({ ...TARGET, patches: "/etc/kubernetes/patches" });
    expect(blockers).toEqual([]);
    expect(warnings).toEqual([naming(...WORDS, "unless"), naming("coredns", "resources", "unless")]);
  });

  it("only warns in a minor whose own flags are not known", async () => {
    const t = await setUp({ edits: edits.map((each) => ({ ...each, knownMinor: false })) });
    expect(await t.previewRecipe(TARGET)).toMatchObject({ blockers: [], warnings: [naming(...WORDS, "unless")] });
  });

  it("only warns of variables, which kubeadm or a webhook may have set", async () => {
    const t = await setUp({ edits: [{ node: "s1", component: API, variables: ["HTTPS_PROXY"] }] });
    const warnings = [naming("HTTPS_PROXY", `${API} on s1`, "extraEnvs")];
    expect(await t.previewRecipe(TARGET)).toMatchObject({ blockers: [], warnings });
  });

  it("says nothing where only kubelets are left to upgrade", async () => {
    const t = await setUp({ edits }, TARGET.version);
    expect(await t.previewRecipe(TARGET)).toMatchObject({ blockers: [], warnings: [] });
  });

  it("says once that an agent of the first release cannot read them", async () => {
    const t = await setUp({ edits });
    const { connect } = t.home.outside;
    t.home.outside.connect = (...args) => {
      const client = connect(...args);
      return {
        ...client,
        read: (read) => new LegacyAgentReader({ name: "edge" }, (ask) => client.read(ask)).read(read),
      };
    };
    await t.home.restart();
    await t.apply([], { plans: undefined, kubernetes: TARGET });
    const { status, cluster } = await t.ended();
    expect(status.phase).toBe("Succeeded");
    expect(cluster.warnings.filter((each) => each.includes("kubeadm"))).toEqual([
      naming("could not be looked for", "agent"),
    ]);
  });
});
