import { expect, it } from "vitest";
import {
  compareToTarget,
  compareVersions,
  displayForm,
  minorName,
  parseVersion,
  tagForm,
} from "../../../shared/model/version.ts";

it.each([
  ["v1.34.3", {}],
  ["v1.34.3+k3s1", { flavor: "k3s", build: 1 }],
  ["v1.34.3-k3s12", { flavor: "k3s", build: 12 }],
  ["v1.34.3-rc3+rke2r1", { pre: "rc3", flavor: "rke2", build: 1 }],
  ["v1.34.3-rc3-rke2r1", { pre: "rc3", flavor: "rke2", build: 1 }],
  ["v1.34.3-alpha.1", { pre: "alpha.1" }],
  ["v1.34.3-eks-1552ad0", {}],
  ["v1.34.3-gke.1200", {}],
  ["v1.34.3+k0s", {}],
  ["v1.34.3+k3s-1a2b3c4d", {}],
])("reads %s", (text, rest) => {
  expect(parseVersion(text)).toStrictEqual({ major: 1, minor: 34, patch: 3, ...rest });
  expect(minorName(parseVersion(text))).toBe("v1.34");
});

it.each(["", "latest", "v1.34", "1.34.3", "v1.34.3.1", "v1.34.3+", "v1.34.3\n"])("finds no version in %j", (text) => {
  expect(parseVersion(text)).toBeUndefined();
});

it("orders by number, then pre-release, then build", () => {
  const cores = ["v1.9.9", "v1.10.0-alpha.2", "v1.10.0-beta.0", "v1.10.0-rc2", "v1.10.0-rc10", "v1.10.0", "v1.10.2"];
  const ascending = [...cores, "v1.10.10", "v2.0.0"].flatMap((core) =>
    [2, 10].map((n) => parseVersion(`${core}+k3s${n}`)),
  );
  for (const [i, a] of ascending.entries()) {
    expect(ascending.map((b) => Math.sign(compareVersions(a, b)))).toEqual(ascending.map((_, j) => Math.sign(i - j)));
  }
});

it.each([
  ["v1.34.3+rke2r1", "v1.34.3-rc3+rke2r1", "same"],
  ["v1.34.3+rke2r1", "v1.34.3-rc1-rke2r2", "older"],
  ["v1.34.3+k3s1", "v1.34.3-rc3+k3s1", "newer"],
  ["v1.34.3-rc1+k3s1", "v1.34.3+k3s1", "older"],
  ["v1.34.3+k3s1", "v1.34.3-k3s2", "older"],
  ["v1.34.3+k3s2", "v1.34.3", "same"],
  ["v1.34.3+k3s2", "v1.34.3+rke2r1", "same"],
  ["v1.35.0+k3s1", "v1.34.3+k3s2", "newer"],
  ["", "v1.34.3", "unknown"],
  ["v1.34.3", "noble", "unknown"],
])("a node that reports %j stands against %s as %s", (reported, target, result) => {
  expect(compareToTarget(reported, target)).toBe(result);
});

it.each(["v1.34.1+k3s1", "v1.34.3-rc3+rke2r1", "v1.30.2-eks-1552ad0", "noble", "tools-k3s1"])(
  "brings %s back from its tag",
  (text) => {
    expect(tagForm(text)).not.toContain("+");
    expect(displayForm(tagForm(text))).toBe(text);
  },
);
