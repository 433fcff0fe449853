import { Hash } from "@smithy/hash-node";
import { SignatureV4 } from "@smithy/signature-v4";
import { UserError } from "../../shared/errors.ts";
import type { WebAnswer } from "../../shared/http/request.ts";
import { AWS_CREDENTIALS_EXPIRED, awsCredentials } from "../aws-credentials.ts";
import type { Login } from "./login.ts";

/** Never quotes AWS: its message about a signature includes the request, with its session token. */
function explainForbidden({ headers, body }: WebAnswer, server: string, region: string): string {
  const reason = `${headers["x-amzn-errortype"]} ${body.slice(0, 300)}`;
  if (/Signature (expired|not yet current)|RequestTimeTooSkewed|RequestExpired/i.test(reason))
    return "AWS has refused the request's date. Set this machine's clock right.";
  if (/ExpiredToken|token.* expired/i.test(reason)) return AWS_CREDENTIALS_EXPIRED;
  if (/UnrecognizedClient|InvalidClientTokenId|token.* invalid/i.test(reason))
    return "AWS does not know your credentials. Check them with `aws sts get-caller-identity`.";
  if (/signature/i.test(reason))
    return `AWS has refused the request's signature. Check your secret key, that the function is in ${region}, and that no proxy changes the request.`;
  return `AWS does not let you call ${server}. Your IAM identity needs both lambda:InvokeFunctionUrl and lambda:InvokeFunction on that URL's function, as the construct's grantViewer, grantOperator or grantAdmin gives them. A URL that no longer exists is refused in the same way.`;
}

function gatewayError(answer: WebAnswer, server: string, region: string): UserError | undefined {
  const { status } = answer;
  if (status === 403) return new UserError(explainForbidden(answer, server, region));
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
    `The function behind ${server} has failed or run out of time (${status}). Its log in CloudWatch says why. If the command changes something, \`fleetroll get events\` shows whether it was recorded.`,
    "unavailable",
  );
}

/** Signs each request for a Lambda function URL. It never sees FLEETROLL_TOKEN. */
export function awsLogin(server: string, region: string): Login {
  const sha256 = Hash.bind(null, "sha256");
  const signer = new SignatureV4({ service: "lambda", region, credentials: awsCredentials(region), sha256 });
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
