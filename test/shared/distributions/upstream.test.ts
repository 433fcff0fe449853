import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { k3sUpgradeRefusal } from "../../../sandbox/distributions.ts";
import { COVERAGE, REMOVED_FLAGS } from "../../../shared/distributions/hard-stops.ts";
import { DISTRIBUTIONS } from "../../../shared/distributions/table.ts";
import { distributionNameOf, isRelease, minorOf } from "../../../shared/model/release.ts";
import { compareToTarget } from "../../../shared/model/version.ts";

it.each(DISTRIBUTIONS.flatMap(({ name, releases }) => (releases ? [[name, releases]] : [])))(
  "the releases of %s are in order, and cover each minor",
  (flavor, { rows }) => {
    for (const [index, [version, published, etcd]] of rows.entries()) {
      expect([isRelease(version), distributionNameOf(version)]).toEqual([true, flavor]);
      expect(`${published} ${etcd}`).toMatch(/^20\d\d-\d\d-\d\d v3\.\d\.\d+$/);
      const [before = "v1.0.0", earlier, olderEtcd] = rows[index - 1] ?? [];
      expect(compareToTarget(before, version), version).toBe("older");
      if (minorOf(before) !== minorOf(version)) continue;
      expect(earlier <= published && compareToTarget(olderEtcd, etcd) !== "newer", version).toBe(true);
    }
    const minors = rows.map(([version]) => minorOf(version));
    for (let minor = COVERAGE.firstMinor - 1; minor <= COVERAGE.lastMinor; minor++) expect(minors).toContain(minor);
  },
);

it("kubeadm's script rejects the kubelet flags of the table", () => {
  const script = readFileSync(
    new URL("../../../shared/distributions/kubeadm/scripts/checks.sh", import.meta.url),
    "utf8",
  );
  const rejected = [...script.replaceAll("\\\n", "").matchAll(/^ +rejects (\d+) (.*)$/gm)].flatMap(([, minor, flags]) =>
    flags.split(/ +/).map((flag) => `${minor} ${flag}`),
  );
  const listed = REMOVED_FLAGS.filter(({ program }) => program === "kubelet").flatMap(({ minor, flags }) =>
    flags.map((flag) => `${minor} ${flag}`),
  );
  expect(rejected.sort()).toEqual(listed.sort());
});

it.each([
  ["k3s-upgrade:v1.34.3-k3s1", "v1.33.13+k3s1", "more recent"],
  ["k3s-upgrade:v1.34.3-k3s1", "v1.34.3+k3s3", "more recent"],
  ["k3s-upgrade:v1.34.5-k3s1", "v1.34.6+k3s1", "higher"],
  ["k3s-upgrade:v1.34.5-k3s1", "v1.33.10+k3s1", undefined],
  ["rke2-upgrade:v1.34.3-rke2r1", "v1.33.13+rke2r1", undefined],
])("the stand-in for %s, on %s, refuses as: %s", (image, running, words) => {
  expect(k3sUpgradeRefusal(`rancher/${image}`, running)).toEqual(words && expect.stringContaining(words));
});
