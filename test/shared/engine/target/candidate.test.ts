import { expect, it } from "vitest";
import { checkIsRelease } from "../../../../shared/engine/target/candidate.ts";
import { planSource } from "../../../../shared/engine/target/sources.ts";
import { planSchema } from "../../../../shared/model/plan.ts";
import { plan } from "../../../support/documents.ts";

function refusal(image, channel, before, version) {
  const url = `https://releases.example.com/channels/${channel}`;
  const document = planSchema.parse(plan("p", { channel: url, upgrade: { image } }));
  return checkIsRelease(planSource({ plan: document, digest: "", secrets: {} }), url, { version, since: 0 }, before);
}

it.each([
  ["v2.0.1", "2.1"],
  ["v2.0.1", "v3.0.0-rc.1"],
  ["release-1.2", "release-v1.10.1"],
  ["2024.10.1", "2025.1.0"],
  ["20241001", "2024-11-01"],
  ["build-9", "build-10"],
  ["v2", "v2.1"],
  ["a1b2c3d", "1234567"],
  ["sha-fe12345", "sha-0a1b2c3"],
])("%s may be followed by %s", (before, version) => {
  expect(refusal("os", "stable", before, version)).toBeUndefined();
});

it.each([
  ["os", "stable", "v2.0.1", "v2", "not named like its release v2.0.1"],
  ["os", "stable", "20241001", "12345", "not named like"],
  ["os", "stable", "v2.0.1", "helm-chart-0.3.0", "not named like"],
  ["os", "stable", undefined, "sign_in", "cannot be a version"],
  ["os", "stable", undefined, "404", "cannot be a version"],
  ["os", "stable", undefined, "oauth2", "cannot be a version"],
  ["rancher/k3s-upgrade", "v1.34", undefined, "v1.35.0+k3s1", "not of v1.34"],
  ["os", "stable-1.34.txt", undefined, "v1.35.0", "not of v1.34"],
  ["rancher/k3s-upgrade", "stable", undefined, "v1.34.3+rke2r1", "not a release of k3s"],
  ["rancher/k3s-upgrade", "stable", "v1.34.2+k3s1", "v1.34.3", "not a release of k3s"],
])("the image %s, on the channel %s after %s, does not take %s", (image, channel, before, version, words) => {
  expect(refusal(image, channel, before, version).message).toContain(words);
});
