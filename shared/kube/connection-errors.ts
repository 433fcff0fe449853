import * as z from "zod";
import { ClusterError, errorCode } from "../errors.ts";
import { TooLarge } from "../http/body.ts";
import { ProxyError } from "../http/connector.ts";
import { hostOf, isLoopback } from "../http/proxy.ts";
import { MAX_REPLY_BYTES } from "./api-reply.ts";

const mismatch = z.object({ host: z.string(), cert: z.object({ subjectaltname: z.string() }) });

/** Why `server` did not answer, and what to do. Shows only the error's code, since its message may quote a secret. */
export function connectionFailed(error: unknown, server: string, proxy: URL | undefined): ClusterError {
  const code = errorCode(error);
  if (/ALERT_.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) {
    const remedy = "Use a kubeconfig with a client certificate that is valid for this cluster.";
    return new ClusterError("Unauthorized", `${server} refused the client certificate (${code}). ${remedy}`);
  }
  return new ClusterError("Unreachable", `Cannot reach ${server}: ${diagnose(error, server, proxy)}`);
}

function diagnose(error: unknown, server: string, proxy: URL | undefined): string {
  if (error instanceof ProxyError) {
    const detail = errorCode(error.cause) ? ` (${errorCode(error.cause)})` : "";
    return `the proxy ${proxy?.host} ${error.message}${detail}. Check the proxy, and proxy-url or HTTPS_PROXY.`;
  }
  if (error instanceof TooLarge)
    return `its reply is larger than the limit of ${MAX_REPLY_BYTES / 2 ** 20} MiB. Check that this is a Kubernetes API server.`;
  const code = errorCode(error);
  switch (code) {
    case "ECONNREFUSED":
      return `it refused the connection. Check that the API server is up, and its address.${loopbackHint(server)}`;
    case "ENOTFOUND":
    case "EAI_AGAIN":
      return "its name is not found in DNS. Check the address, and any VPN that it needs.";
    case "EHOSTUNREACH":
    case "ENETUNREACH":
    case "ETIMEDOUT":
      return `there is no route to it (${code}). Check the address, and any firewall or VPN.`;
    case "ECONNRESET":
    case "EPIPE":
      return "it closed the connection. It may be restarting; if this lasts, check any load balancer in front of it.";
    case "DEPTH_ZERO_SELF_SIGNED_CERT":
    case "SELF_SIGNED_CERT_IN_CHAIN":
    case "UNABLE_TO_GET_ISSUER_CERT":
    case "UNABLE_TO_GET_ISSUER_CERT_LOCALLY":
    case "UNABLE_TO_VERIFY_LEAF_SIGNATURE":
    case "CERT_SIGNATURE_FAILURE":
      return (
        "its certificate is signed by an unknown authority. Check certificate-authority-data; " +
        `if the cluster was rebuilt, fetch its new kubeconfig.${loopbackHint(server)}`
      );
    case "CERT_HAS_EXPIRED":
      return "its certificate has expired. Renew the server's certificates, or check this machine's clock.";
    case "CERT_NOT_YET_VALID":
      return "its certificate is not valid yet. Check the clocks of this machine and of the server.";
    case "ERR_TLS_CERT_ALTNAME_INVALID": {
      const found = mismatch.safeParse(error).data;
      const names = found ? `for ${found.cert.subjectaltname}, not for ${found.host}` : "for another name";
      return `its certificate is ${names}. Set tls-server-name to one of its names, or add this name to the certificate.`;
    }
    case "EPROTO":
    case "ERR_SSL_WRONG_VERSION_NUMBER":
    case "ERR_SSL_PACKET_LENGTH_TOO_LONG":
      return "it does not speak TLS. Check the port in its address.";
    case "ERR_INVALID_CHAR":
      return "the token or the impersonated name holds a character that HTTP cannot carry. Correct the kubeconfig.";
    default:
      return `the connection failed${code && ` (${code})`}. Check that this is the address of a running API server.`;
  }
}

function loopbackHint(server: string): string {
  if (!isLoopback(hostOf(new URL(server)))) return "";
  return (
    " k3s and RKE2 kubeconfigs point at 127.0.0.1, which works only on the server itself:" +
    " elsewhere, put the server's own address there."
  );
}
