// k3s and RKE2 are stand-ins, which hand out a real etcd's snapshot. Each is a copy of sh, so that it can be
// run through /proc/PID/exe; its commands are then scripts in the node's root folder.
import * as fs from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { flagsFor, NO_ETCD, restoredProof, startMember } from "./snapshot-etcd.ts";
import { bootNode } from "./snapshot-node.ts";

const NEW = "fleetroll-upgrade-node-1-1800000000";
const OLDER = [1, 2, 3, 4, 5].map((count) => `fleetroll-upgrade-node-1-170000000${count}`);
const ETCD_SNAPSHOT = `
  case $* in *--help) echo "--etcd-server value"; exit ;; esac
  echo "$K3S_CONFIG_FILE$RKE2_CONFIG_FILE" "$@" >>/calls
  for word; do [ "$last" != --etcd-snapshot-dir ] || folder=$word; last=$word; done
  case $1 in save) cp /made/* "$folder" ;; delete) rm "$folder/$last" ;; esac`;

let real: Buffer | undefined;
async function realSnapshot(node) {
  if (real) return real;
  const url = "https://127.0.0.1:2379";
  const member = await startMember(node, { flags: flagsFor(url), url });
  await member.ask("snapshot", "save", node.path("/real.db"));
  real = fs.readFileSync(node.path("/real.db"));
  return real;
}

/** As Go writes it, with the sizes after the data. */
function zipped(name: string, content: Buffer): Buffer {
  const numbers = (...values: number[]) => Buffer.from(new Uint32Array(values).buffer);
  const gzip = gzipSync(content);
  const data = gzip.subarray(10, -8);
  const sums = [gzip.readUInt32LE(gzip.length - 8), data.length, content.length];
  const header = (known) => Buffer.concat([Buffer.from([20, 0, 8, 0, 8, 0]), numbers(0, ...known, name.length)]);
  const entry = Buffer.concat([
    numbers(0x04034b50),
    header([0, 0, 0]),
    Buffer.from(name),
    data,
    numbers(0x08074b50, ...sums),
  ]);
  const list = Buffer.concat([
    numbers(0x02014b50),
    Buffer.from([20, 3]),
    header(sums),
    Buffer.alloc(14),
    Buffer.from(name),
  ]);
  return Buffer.concat([entry, list, numbers(0x06054b50, 0, 0x10001, list.length, entry.length), Buffer.alloc(2)]);
}

async function startServer({
  distribution = "k3s",
  data = `/var/lib/rancher/${distribution}`,
  recorded,
  flags = [],
  etcd = true,
}) {
  const node = await bootNode();
  const program = `/usr/local/bin/${distribution}`;
  node.install("dash", program);
  for (const name of ["cp", "rm"]) node.install(name);
  node.write(`${data}/server/token`, "the-token\n");
  if (etcd) node.write(`${data}/server/db/etcd/member/wal/0.wal`, "");
  node.write("/server", `cd "${data}/server"; echo up; read -r _`);
  node.write("/etcd-snapshot", ETCD_SNAPSHOT);
  const annotation = `{.metadata.annotations.${distribution}\\.io/node-args}`;
  const kubectl = `case $* in *'node node-1 -o jsonpath=${annotation}') echo '${JSON.stringify(recorded)}' ;; esac`;
  if (recorded) node.standIn(distribution === "k3s" ? "/usr/local/bin/kubectl" : `${data}/bin/kubectl`, kubectl);
  node.write(`/made/${NEW}`, await realSnapshot(node));
  await node.startIn("/", [program, "server", ...flags]).says(/up/);
  const calls = () => node.read("/calls").trim().split("\n");
  return { node, calls, folder: `${data}/server/db/snapshots`, snapshot: () => node.snapshot({ distribution }) };
}

describe.skipIf(NO_ETCD)("a snapshot on a k3s or RKE2 server", () => {
  test.each(["k3s", "rke2"])("is taken by %s itself, which then deletes only our oldest", async (distribution) => {
    const { node, calls, folder, snapshot } = await startServer({ distribution, recorded: ["server"] });
    const foreign = ["etcd-snapshot-node-1-1600000000", "fleetroll-upgrade-node-1-2-1600000000", `${OLDER[0]}.keep`];
    for (const name of [...OLDER, ...foreign]) node.write(`${folder}/${name}`, "older");

    const { path, output } = await snapshot();
    const data = `/var/lib/rancher/${distribution}`;
    expect(path).toBe(`${folder}/${NEW}`);
    expect(output).toContain(`token in ${data}/server/token`);
    expect(calls().map((call) => call.trim())).toEqual([
      `save --data-dir ${data} --etcd-snapshot-dir ${folder} --name fleetroll-upgrade`,
      `delete --data-dir ${data} --etcd-snapshot-dir ${folder} ${OLDER[0]}`,
    ]);
    expect(node.list(folder)).toEqual([...OLDER.slice(1), ...foreign, NEW].sort());
    expect(fs.statSync(node.path(path)).mode & 0o777).toBe(0o600);
    if (distribution === "k3s") expect(await restoredProof(node, path)).toBe("it was here");
  });

  test.each([
    { distribution: "k3s", address: "https://[::1]:7443" },
    { distribution: "rke2", address: "https://[::1]:9345" },
  ])("goes by the flags that $distribution started with, not by a file edited since", async (each) => {
    const recorded = [
      "server",
      "--bind-address",
      "::1",
      "--https-listen-port",
      "7443",
      "--etcd-snapshot-dir",
      "/my disk",
    ];
    const { node, calls, snapshot } = await startServer({ ...each, data: "/srv/data", recorded });
    node.write(`/etc/rancher/${each.distribution}/config.yaml`, "etcd-snapshot-dir: /edited\n");
    expect((await snapshot()).path).toBe(`/my disk/${NEW}`);
    expect(calls()[0]).toContain(`--data-dir /srv/data --etcd-snapshot-dir /my disk --etcd-server ${each.address} `);
  });

  test("goes by the configuration, its drop-ins and the command line, if the Node does not answer", async () => {
    const { node, calls, snapshot } = await startServer({ flags: ["-c", "/k3s.yaml", "--https-listen-port=7443"] });
    node.write(
      "/k3s.yaml",
      "token: hidden\nbind-address: 127.0.0.2\nhttps-listen-port: 1\netcd-snapshot-dir: /first\n",
    );
    node.write("/k3s.yaml.d/10-disk.yml", 'etcd-snapshot-dir: "/second"\r\n');
    node.write("/k3s.yaml.d/20-disk.yaml.off", "etcd-snapshot-dir: /off\n");
    expect(await snapshot()).toMatchObject({ path: `/second/${NEW}`, output: expect.not.stringContaining("hidden") });
    expect(calls()[0]).toMatch(/^\/k3s.yaml save .* --etcd-server https:\/\/127.0.0.2:7443 /);
  });

  test("is verified, compressed or not, and one that fails costs no older one", async () => {
    const { node, folder, snapshot } = await startServer({});
    for (const name of OLDER) node.write(`${folder}/${name}`, "older");
    const damaged = Buffer.from(real).fill(7, 9000, 9001);
    const making = (name: string, content: Buffer) => {
      fs.rmSync(node.path("/made"), { recursive: true });
      node.write(`/made/${name}`, content);
      return snapshot();
    };
    for (const [name, content, reason] of [
      [NEW, damaged, "SHA-256"],
      [`${NEW}.zip`, zipped(NEW, damaged), "SHA-256"],
      [`${NEW}.zip`, zipped(NEW, real).subarray(0, 200), "SHA-256"],
      [OLDER[4], real, "put no new snapshot"],
      [".hidden", real, "gave no snapshot"],
    ]) {
      expect(await making(name, content)).toMatchObject({ code: 1, lastLine: expect.stringContaining(reason) });
      expect(node.list(folder)).toEqual(OLDER);
    }
    expect((await making(`${NEW}.zip`, zipped(NEW, real))).path).toBe(`${folder}/${NEW}.zip`);
  });

  test("is refused if the datastore is external, although an old SQLite file lies there", async () => {
    const { node, snapshot } = await startServer({ etcd: false });
    node.write("/var/lib/rancher/k3s/server/db/state.db", "left behind");
    expect(await snapshot()).toMatchObject({ code: 65, lastLine: expect.stringMatching(/external.*snapshot: false/) });
  });

  test("is not taken of a cluster that runs inside a container", async () => {
    const node = await bootNode();
    node.write("/var/lib/rancher/k3s/server/token", "the-token");
    fs.cpSync(node.path("/"), node.path("/../container"), { recursive: true });
    node.write("/../container/bin/k3s", fs.readFileSync(node.path("/bin/sh")), 0o755);
    await node
      .startIn("/../container", ["/bin/k3s", "-c", "cd /var/lib/rancher/k3s/server; echo up; read -r _"])
      .says(/up/);
    const result = await node.snapshot({ distribution: "k3s" });
    expect(result).toMatchObject({ code: 1, lastLine: "No k3s server is running on this node. Start it." });
  });
});
