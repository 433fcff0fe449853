import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Credential } from "../../../shared/model/credential.ts";
import { scratchFolder } from "../processes.ts";

const base64 = (pem?: string): string | undefined => pem && Buffer.from(pem).toString("base64");

/** Writes a kubeconfig with one context for each entry, the first being current, and gives its path. */
export function writeKubeconfig(contexts: Record<string, Credential>): string {
  const entries = Object.entries(contexts);
  const config = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": entries[0]?.[0],
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    clusters: entries.map(([name, credential]) => ({
      name,
      cluster: {
        server: credential.server,
        "certificate-authority-data": base64(credential.certificateAuthority),
        "tls-server-name": credential.tlsServerName,
        "proxy-url": credential.proxyUrl,
      },
    })),
    users: entries.map(([name, credential]) => ({
      name,
      user: {
        token: credential.token,
        "client-certificate-data": base64(credential.clientCertificate),
        "client-key-data": base64(credential.clientKey),
      },
    })),
  };
  const path = join(scratchFolder(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config, null, 2), { mode: 0o600 });
  return path;
}
