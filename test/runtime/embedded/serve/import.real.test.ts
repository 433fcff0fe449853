import { describe, expect, it } from "vitest";
import { formatTime } from "../../../../shared/time/format-time.ts";
import { OLD } from "../../../support/documents.ts";
import { filesIn } from "../../../support/files.ts";
import { pathOf, useCli, useControlPlane, writeKubeconfig } from "../../../support/fixtures.ts";
import { k3sKubeconfig, listed } from "../../../support/serve.ts";

const [one, two] = await Promise.all([useControlPlane("edge-1"), useControlPlane("edge-2")]);
const DAY_MS = 86_400_000;

const namesIn = async (cli) => (await listed(cli, "clusters")).map(({ metadata }) => metadata.name);
const failure = (words) => ({ code: 1, stderr: expect.stringMatching(words) });

describe("import", () => {
  it("records a cluster's distribution, versions and nodes, and changes nothing in it", async () => {
    await one.kubelet.addNodes("w1", "w2");
    const cli = useCli();

    const imported = await cli.run(["import", "--kubeconfig", one.kubeconfig, "--label", "ring=canary,region=eu"]);

    const { gitVersion: version } = await one.api.get("/version");
    const stdout = `Cluster edge-1 imported: k3s ${version}, 2 nodes\n`;
    expect(imported).toMatchObject({ code: 0, stderr: "", stdout });
    const { uid } = (await one.api.get(pathOf("namespaces", { name: "kube-system" }))).metadata;
    expect(await listed(cli, "clusters")).toMatchObject([
      {
        metadata: { name: "edge-1", labels: { ring: "canary", region: "eu", "fleetroll/name": "edge-1" } },
        status: { uid, distribution: "k3s", version, nodes: 2, kubelets: { [OLD]: 2 } },
      },
    ]);
    expect(one.audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews")).toEqual([]);
    expect(Object.values(filesIn(cli.home)).join().includes(one.credential.token)).toBe(false);
  });

  it("takes all contexts, and one that never answers delays no other", async () => {
    const cli = useCli();
    const kubeconfig = writeKubeconfig({ silent: one.credential, sound: two.credential });
    one.gate.hang();

    const { code, stdout, stderr } = await cli.run(["import", "--kubeconfig", kubeconfig, "--all-contexts"]);

    expect({ code, stdout }).toEqual({ code: 1, stdout: "Imported 1 of 2 clusters.\n" });
    expect(stderr).toMatch(/^\[1\/2\] Cluster sound imported.*\n\[2\/2\] error: .*context silent.*did not answer/);
    expect(await namesIn(cli)).toEqual(["sound"]);
  });

  it("names a folder's `default` contexts after their files, and goes on past a bad file and a copy", async () => {
    const cli = useCli();
    k3sKubeconfig(cli, "stores/Store_1.yaml", one.credential);
    k3sKubeconfig(cli, "stores/store-2.yaml", two.credential);
    k3sKubeconfig(cli, "stores/store-2.copy.yaml", two.credential);
    cli.write("stores/broken.yaml", "clusters: [");

    const { code, json } = await cli.json(["import", "--kubeconfig", "stores"]);

    expect(code).toBe(1);
    expect(json.errors).toEqual([expect.stringContaining("broken.yaml"), expect.stringContaining("imported already")]);
    expect(await namesIn(cli)).toEqual(["store-1", expect.stringMatching(/^store-2/)]);
  });

  it("says why 127.0.0.1 does not answer, and takes --api-server", async () => {
    const cli = useCli();
    two.gate.close();
    const file = k3sKubeconfig(cli, "k3s.yaml", { ...one.credential, server: two.credential.server });
    const args = ["import", "store-1", "--kubeconfig", file];

    expect(await cli.run(args)).toMatchObject(failure(/k3s and RKE2 .*127\.0\.0\.1.*--api-server URL/));
    expect(await cli.run([...args, "--api-server", one.credential.server])).toMatchObject({ code: 0 });
    expect(await listed(cli, "clusters")).toMatchObject([{ status: { server: one.credential.server } }]);
  });

  it.each([[[]], [["--service-account"]]])("%j refuses a second name, and a name in use", async (flags) => {
    const cli = useCli();
    await cli.run(["import", "store", "--kubeconfig", one.kubeconfig]);
    const before = await listed(cli, "clusters");

    const again = await cli.run(["import", "other", "--kubeconfig", one.kubeconfig, ...flags]);
    const usurper = await cli.run(["import", "store", "--kubeconfig", two.kubeconfig, ...flags]);

    expect(again).toMatchObject(failure(/imported already, as store/));
    expect(usurper).toMatchObject(failure(/store belongs to a different cluster/));
    expect(await listed(cli, "clusters")).toEqual(before);
    for (const { api } of [one, two])
      expect(await api.find(pathOf("clusterroles", { name: "fleetroll" }))).toBeUndefined();
    await cli.run(["delete", "cluster", "store"]);
    expect(await cli.run(["import", "other", "--kubeconfig", one.kubeconfig])).toMatchObject({ code: 0 });
  });

  it("warns of a credential's end, and renews it only with one that works, keeping the labels", async () => {
    const cli = useCli();
    const notAfter = new Date(Math.floor((Date.now() + 3 * DAY_MS) / 1000) * 1000);
    const { cert, key } = one.authority.client({ groups: ["system:masters"], notAfter });
    const importWith = (login, ...flags) =>
      cli.run(["import", "--kubeconfig", writeKubeconfig({ store: { ...one.credential, ...login } }), ...flags]);

    const expiring = await importWith({ token: undefined, clientCertificate: cert, clientKey: key }, "--label", "a=b");
    expect(expiring).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(`expires at ${formatTime(notAfter.getTime())}`),
    });
    expect(await importWith({ token: "wrong" })).toMatchObject(
      failure(/does not accept the credentials.*fetch a new kubeconfig.\n$/),
    );
    expect((await listed(cli, "clusters"))[0].status.credentialExpiresAt).toBe(notAfter.toISOString());

    expect(await importWith({})).toMatchObject({ code: 0, stderr: "", stdout: expect.stringContaining("again") });
    expect((await importWith({})).stdout).toContain("unchanged");
    const [{ metadata, status }] = await listed(cli, "clusters");
    expect([metadata.labels.a, status.credentialExpiresAt]).toEqual(["b", undefined]);
  });

  it("names the permissions that are missing: an error if all upgrades need them, or else a warning", async () => {
    const cli = useCli();
    const allOf = (group, ...resources) => ({ apiGroups: [group], resources, verbs: ["*"] });
    const most = [allOf("", "pods", "pods/log", "pods/eviction", "namespaces", "events", "serviceaccounts")];
    const rest = ["apps", "batch", "policy", "coordination.k8s.io", "upgrade.cattle.io"].map((group) =>
      allOf(group, "*"),
    );
    const readsNodes = { ...allOf("", "nodes"), verbs: ["get", "list", "watch"] };
    const weak = await one.addUser("weak", [...most, ...rest, readsNodes]);
    const fair = await one.addUser("fair", [...most, ...rest, allOf("", "nodes")]);

    expect(await cli.run(["import", "--kubeconfig", weak.kubeconfig])).toMatchObject(
      failure(/may not patch nodes\. .*fleetroll manifest/),
    );
    expect(await cli.run(["import", "--kubeconfig", weak.kubeconfig, "--service-account"])).toMatchObject(
      failure(/administrator.*cannot get resource/),
    );
    expect(await namesIn(cli)).toEqual([]);
    expect(await cli.run(["import", "--kubeconfig", fair.kubeconfig])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(
        /^warning: .*admission webhook.*\nwarning: .*volumeattachments.*\nwarning: .*\/metrics.*\nwarning: .*kubeadm-config.*\nwarning: .*get secrets in system-upgrade.*Plans that use Secrets.\n$/,
      ),
    });
  });

  it("--service-account asks for a token of a year where no controller fills its Secret", async () => {
    const { code, json } = await useCli().json(["import", "--kubeconfig", one.kubeconfig, "--service-account"]);

    expect(code).toBe(0);
    expect(Math.round((Date.parse(json.items[0].status.credentialExpiresAt) - Date.now()) / DAY_MS)).toBe(365);
  });
});
