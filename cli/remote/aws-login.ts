import { createHash, createHmac, type Hash, type Hmac } from "node:crypto";
import { SignatureV4 } from "@smithy/signature-v4";
import { UserError } from "../../shared/errors.ts";
import type { WebAnswer } from "../../shared/http/request.ts";
import { AWS_CREDENTIALS_EXPIRED, awsCredentials } from "../aws-credentials.ts";
import type { Login } from "./login.ts";

type Bytes = string | ArrayBuffer | ArrayBufferView;

function bytesOf(data: Bytes): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  return ArrayBuffer.isView(data) ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : Buffer.from(data);
}

/** In the shape that the signer wants: given a key, it is an HMAC. */
class Sha256 {
  readonly #hash: Hash | Hmac;

  constructor(key?: Bytes) {
    this.#hash = key === undefined ? createHash("sha256") : createHmac("sha256", bytesOf(key));
  }

  update(data: Bytes): void {
    this.#hash.update(bytesOf(data));
  }

  async digest(): Promise<Uint8Array> {
    return this.#hash.digest();
  }
}

/** Never in AWS's own words: about a signature, they quote the request with its session token. */
function whyForbidden({ headers, body }: WebAnswer, server: string, region: string): string {
  const said = `${headers["x-amzn-errortype"]} ${body.slice(0, 300)}`;
  if (/Signature (expired|not yet current)|RequestTimeTooSkewed|RequestExpired/i.test(said))
    return "AWS has refused the request's date. Set this machine's clock right.";
  if (/ExpiredToken|token.* expired/i.test(said)) return AWS_CREDENTIALS_EXPIRED;
  if (/UnrecognizedClient|InvalidClientTokenId|token.* invalid/i.test(said))
    return "AWS does not know your credentials. Check them with `aws sts get-caller-identity`.";
  if (/signature/i.test(said))
    return `AWS has refused the request's signature. Check your secret key, that the function is in ${region}, and that no proxy changes the request.`;
  return `AWS does not let you call ${server}. Your IAM identity needs both lambda:InvokeFunctionUrl and lambda:InvokeFunction on that URL's function, as the construct's grantViewer, grantOperator or grantAdmin gives them. A URL that no longer exists is refused in the same way.`;
}

function gatewayError(answer: WebAnswer, server: string, region: string): UserError | undefined {
  const { status } = answer;
  if (status === 403) return new UserError(whyForbidden(answer, server, region));
  if (status === 413)
    return new UserError("The request is too large for Lambda. Send it in several parts.", "too-large");
  if (status === 429) {
    return new UserError(
      `AWS is throttling ${server} (429), so the call was not carried out. Try again. If it goes on, raise the account's Lambda concurrency.`,
      "unavailable",
    );
  }
  if (status < 500) return undefined;
  return new UserError(
    `The function behind ${server} has failed or run out of time (${status}). Its log in CloudWatch says why. If you gave an order, \`fleetroll get events\` shows whether it was recorded.`,
    "unavailable",
  );
}

/** Signs each request for a Lambda function URL. It never sees FLEETROLL_TOKEN. */
export function awsLogin(server: string, region: string): Login {
  const signer = new SignatureV4({ service: "lambda", region, credentials: awsCredentials(region), sha256: Sha256 });
  return {
    async headersFor({ method, url, headers, body }): Promise<Record<string, string>> {
      const { protocol, hostname, host, pathname: path } = url;
      const query = Object.fromEntries(url.searchParams);
      const request = { method, protocol, hostname, path, query, headers: { ...headers, host }, body };
      return (await signer.sign(request)).headers;
    },
    refusal: (code, message, needed) =>
      code === "forbidden"
        ? `This needs the role ${needed}, and ${server} is the URL of a lower one. Give --server the stack's output ${needed === "admin" ? "AdminUrl" : "OperatorUrl or AdminUrl"}.`
        : `${server} takes no AWS signature: ${message} If it is a fleetroll serve, unset FLEETROLL_AWS_REGION.`,
    gatewayError: (answer) => gatewayError(answer, server, region),
    ifUnreachable: "Check --server against the stack's outputs.",
  };
}
