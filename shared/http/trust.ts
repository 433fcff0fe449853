import { readFileSync } from "node:fs";
import tls, { type SecureContext } from "node:tls";

/** Where Linux and the BSDs keep the authorities that the machine trusts. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** A context with all the machine's authorities takes a megabyte, so clusters share it. */
const machineContexts = new Map<string | undefined, SecureContext>();

function readIfPresent(file: string | undefined): string[] {
  try {
    return file ? [readFileSync(file, "utf8")] : [];
  } catch {
    return [];
  }
}

/** Node's own, and the system's, which kubectl uses. */
function machineAuthorities({ SSL_CERT_FILE }: NodeJS.ProcessEnv): string[] {
  const system = (SSL_CERT_FILE ? [SSL_CERT_FILE] : SYSTEM_BUNDLES).flatMap(readIfPresent).slice(0, 1);
  // From Node 22.15 on, this includes what --use-system-ca adds.
  const own: readonly string[] =
    "getCACertificates" in tls && typeof tls.getCACertificates === "function"
      ? tls.getCACertificates()
      : [...tls.rootCertificates, ...readIfPresent(process.env.NODE_EXTRA_CA_CERTS)];
  return [...own, ...system];
}

/**
 * As for kubectl, a chain may end at any of these certificates: a root, an intermediate, or the server's own. Names and
 * dates are checked all the same.
 */
export function trustIn(authorities: string[], client?: { cert: string; key: string }): SecureContext {
  return tls.createSecureContext({ ca: authorities, allowPartialTrustChain: true, ...client });
}

/** Trusts only that authority or, without one, the machine's. */
export function trustOf(
  authority: string | undefined,
  env: NodeJS.ProcessEnv,
  client?: { cert: string; key: string },
): SecureContext {
  if (authority || client) return trustIn(authority ? [authority] : machineAuthorities(env), client);
  const context = machineContexts.get(env.SSL_CERT_FILE) ?? trustIn(machineAuthorities(env));
  machineContexts.set(env.SSL_CERT_FILE, context);
  return context;
}

/** Trusts that authority and the machine's, which may have issued a proxy's certificate. */
export function trustBeside(authority: string | undefined, env: NodeJS.ProcessEnv): SecureContext {
  return authority ? trustIn([authority, ...machineAuthorities(env)]) : trustOf(undefined, env);
}
