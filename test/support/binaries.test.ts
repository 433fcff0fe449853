import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { findBinary, skips, whatIsMissing } from "./binaries.ts";
import { scratchFolder } from "./processes.ts";

/** A folder with a program that says this, whatever it is asked. */
function folderWith(name: string, says: string, mode = 0o755): string {
  const folder = join(scratchFolder(), "bin");
  mkdirSync(folder);
  writeFileSync(join(folder, name), `#!/bin/sh\necho '${says}'\n`, { mode });
  return folder;
}

beforeEach(() => {
  vi.stubEnv("FLEETROLL_TEST_CACHE", scratchFolder())
    .stubEnv("FLEETROLL_TEST_BIN", "")
    .stubEnv("FLEETROLL_TEST_ALL", "");
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test.each([
  ["kube-apiserver", "Kubernetes v1.34.3", ["Kubernetes v1.33.9", "Kubernetes v1.35.0"]],
  ["openssl", "OpenSSL 3.5.1", ["OpenSSL 1.1.1w", "LibreSSL 3.3.6"]],
  ["chromium", "Chromium 140.0.1", ["Chromium 99.0.1", "Please install the snap"]],
])("%s is passed over in PATH unless it is a version that the tests are for", (name, good, bad) => {
  const others = [folderWith(name, good, 0o644), ...bad.map((says) => folderWith(name, says))];
  vi.stubEnv("PATH", others.join(delimiter));
  expect(findBinary(name)).toBeUndefined();
  const wanted = folderWith(name, good);
  vi.stubEnv("PATH", [...others, wanted].join(delimiter));
  expect(findBinary(name)).toBe(join(wanted, name));
  vi.stubEnv("FLEETROLL_TEST_BIN", others[1]);
  expect(findBinary(name)).toBe(join(others[1], name));
});

test("a missing program skips its tests, on any CI too, unless all must run", () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  vi.stubEnv("PATH", folderWith("moto_server", "moto 6.0.0")).stubEnv("CI", "true");
  expect(skips("AWS", whatIsMissing("moto_server"))).toBe(true);
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/5.1 to 5.2.* micromamba create .* moto=5.1/));
  vi.stubEnv("FLEETROLL_TEST_ALL", "1");
  expect(() => skips("AWS", whatIsMissing("moto_server"))).toThrow("must run");
});
