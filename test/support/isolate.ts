// Runs before every test file, so that no test meets the user's clusters, cloud account, proxy or fleetroll state.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, vi } from "vitest";

const USERS_OWN =
  /^(KUBECONFIG$|KUBERNETES_|AWS_|XDG_|FLEETROLL_(?!TEST_)|(HTTPS?|ALL|NO)_PROXY$|NODE_USE_ENV_PROXY$|DISABLE_HTTP2$|SSL_CERT_FILE$)/i;

for (const name of Object.keys(process.env)) {
  if (USERS_OWN.test(name)) delete process.env[name];
}

const home = mkdtempSync(join(tmpdir(), "fleetroll-test-home-"));
Object.assign(process.env, {
  HOME: home,
  USERPROFILE: home,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: join(home, ".aws/config"),
  AWS_SHARED_CREDENTIALS_FILE: join(home, ".aws/credentials"),
});

afterAll(() => {
  rmSync(home, { recursive: true, force: true });
  // The next file may run in this process.
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
  vi.useRealTimers();
});
