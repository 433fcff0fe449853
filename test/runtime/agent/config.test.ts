import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { afterEach, expect, it, vi } from "vitest";
import { inClusterLogin } from "../../../runtime/agent/config.ts";
import { scratchFolder } from "../../support/processes.ts";

afterEach(() => vi.unstubAllEnvs());

it.each(["10.43.0.1", "fd00::1"])("finds the same login at %s as KubeConfig.loadFromCluster", (host) => {
  vi.stubEnv("KUBERNETES_SERVICE_HOST", host);
  vi.stubEnv("KUBERNETES_SERVICE_PORT", "6443");
  const config = new KubeConfig();
  config.loadFromCluster(scratchFolder());
  const { server, caFile } = config.getCurrentCluster();
  mkdirSync(dirname(caFile), { recursive: true });
  writeFileSync(caFile, "PEM");
  expect(inClusterLogin(process.env, dirname(caFile)).credential).toEqual({
    server,
    certificateAuthority: "PEM",
    tokenFile: config.getCurrentUser().authProvider.config.tokenFile,
  });
});
