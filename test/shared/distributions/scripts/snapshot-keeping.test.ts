import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { flagsFor, isWhole, MANIFEST, makeCertificates, NO_ETCD, PKI, podOf, startMember } from "./snapshot-etcd.ts";
import { bootNode, killedAfter, SNAPSHOTS } from "./snapshot-node.ts";

const URL = "https://127.0.0.1:2379";
const TOOLS = "/run/image/usr/local/bin";
const olderOnes = (year = 2020) =>
  [1, 2, 3, 4, 5].map((day) => `etcd-${year}010${day}T000000Z-before-v1.3${6 - day}.0.db`);

async function nodeWith(snapshots: string[]) {
  const node = await bootNode();
  node.write(MANIFEST, JSON.stringify(podOf(flagsFor(URL))));
  await startMember(node, { flags: flagsFor(URL), url: URL });
  for (const name of snapshots) node.write(`${SNAPSHOTS}/${name}`, "older");
  return node;
}

describe.skipIf(NO_ETCD)("snapshots of kubeadm's etcd", () => {
  test.each([2020, 2999])("are private, and five stay, the new one among them (the others are of %i)", async (year) => {
    const foreign = ["etcd-backup.db", `${olderOnes()[0]}.keep`, "etcd-20190101T000000Z-before-v1.20.0-mine-too.db"];
    const node = await nodeWith([...olderOnes(year), ...foreign]);
    const { path, lastLine } = await node.snapshot();
    expect(path).toMatch(/^\/var\/lib\/fleetroll\/snapshots\/etcd-\d{8}T\d{6}Z-before-v1\.34\.3\.db$/);
    expect(node.terminationLog()).toBe(`${lastLine}\n`);
    expect(node.list(SNAPSHOTS)).toEqual([...olderOnes(year).slice(1), ...foreign, path.split("/").at(-1)].sort());
    expect([path, SNAPSHOTS].map((each) => fs.statSync(node.path(each)).mode & 0o777)).toEqual([0o600, 0o700]);
  });

  test("one that cannot be had, or is damaged, costs no older one", async () => {
    const node = await nodeWith(olderOnes());
    async function expectFailure(reason: RegExp, edit?) {
      expect(await node.snapshot({ edit })).toMatchObject({ code: 1, lastLine: expect.stringMatching(reason) });
      expect(node.list(SNAPSHOTS)).toEqual(olderOnes());
      expect(node.terminationLog()).toBe("");
    }
    const afterSaving = (damage) => (script) =>
      `chroot() { command chroot "$@" && case $* in *"snapshot save"*) file=/host${SNAPSHOTS}/.unfinished/snapshot; ${damage} ;; esac; }\n${script}`;

    await expectFailure(/SHA-256/, afterSaving("printf x | dd of=$file bs=1 seek=9000 conv=notrunc"));
    await expectFailure(/SHA-256/, afterSaving("truncate -s 8192 $file"));
    await expectFailure(/SHA-256/, afterSaving(": >$file"));
    await expectFailure(/etcd gave no snapshot/, afterSaving("false"));
    // Its digest is right, but its pages are gone.
    const digest = "sha256sum <$file | cut -c -64 | xxd -r -p >/tmp/digest; cat /tmp/digest >>$file";
    await expectFailure(/finds no keys/, afterSaving(`truncate -s 8192 $file; truncate -s 65536 $file; ${digest}`));

    makeCertificates(node.path("/another"));
    node.write(`${PKI}/healthcheck-client.key`, node.read("/another/healthcheck-client.key"));
    await expectFailure(/not healthy at https:\/\/127.0.0.1:2379, or does not accept .*healthcheck-client.crt/);
  });

  test("etcdutl verifies where etcdctl no longer can (a stand-in for 3.6, around the real etcdctl)", async () => {
    const node = await nodeWith([]);
    node.install("etcdctl", "/old/etcdctl");
    node.standIn(
      `${TOOLS}/etcdctl`,
      'case $* in *"snapshot status"*) echo Usage; exit ;; esac; exec /old/etcdctl "$@"',
    );
    expect(await node.snapshot()).toMatchObject({ code: 1, lastLine: expect.stringContaining("must have etcdutl") });
    node.standIn(`${TOOLS}/etcdutl`, 'exec /old/etcdctl "$@"');
    expect(await node.snapshot()).toMatchObject({ code: 0 });
  });

  test("none is begun on a disk without room", async () => {
    const node = await nodeWith([]);
    fs.mkdirSync(node.path("/small"));
    await node.mount("-t", "tmpfs", "-o", "size=50m", "tmpfs", node.path("/small"));
    fs.symlinkSync("/small", node.path("/var/lib/fleetroll"));
    expect(await node.snapshot()).toMatchObject({
      code: 65,
      lastLine: `A snapshot needs 100 MiB in ${SNAPSHOTS}, which has 50 MiB free. Make room there.`,
    });
  });

  test("a kill after any change leaves only whole ones, never fewer than five, and the next run tidies up", async () => {
    const node = await nodeWith(olderOnes());
    let kills = 0;
    while ((await node.snapshot({ edit: killedAfter(kills + 1) })).code === null) {
      kills++;
      const named = node.list(SNAPSHOTS).filter((name) => name !== ".unfinished");
      expect(named.length).toBeGreaterThanOrEqual(5);
      for (const name of named.filter((each) => !olderOnes().includes(each))) {
        expect(isWhole(fs.readFileSync(node.path(`${SNAPSHOTS}/${name}`))), name).toBe(true);
      }
    }
    expect(kills).toBeGreaterThan(8);
    expect(node.list(SNAPSHOTS)).toHaveLength(5);
    expect(node.terminationLog()).toBe(`snapshot: ${SNAPSHOTS}/${node.list(SNAPSHOTS).at(-1)}\n`);
  });
});
