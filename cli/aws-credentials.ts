import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { messageOf, UserError } from "../shared/errors.ts";
import { excerpt } from "../shared/text/wording.ts";

export const AWS_CREDENTIALS_EXPIRED =
  "Your AWS credentials have expired. Renew them, as with `aws sso login`, and run the command again.";

function explainMissing(error: unknown): string {
  const cause = messageOf(error);
  if (cause.includes("from any providers")) {
    const profile = process.env.AWS_PROFILE ? ` for the profile ${process.env.AWS_PROFILE}` : "";
    return `No AWS credentials were found${profile}. Log in as you do for the AWS CLI, and set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`;
  }
  return /expired/i.test(cause)
    ? AWS_CREDENTIALS_EXPIRED
    : `Your AWS credentials cannot be loaded: ${excerpt(cause.split("\n")[0] ?? "", 300)}.`;
}

/** The usual chain: variables, profiles, single sign-on, a web identity, the machine's role. It renews credentials where it can. */
export function awsCredentials(region: string): ReturnType<typeof defaultProvider> {
  // Its notice about future releases on this Node.js is meant for developers, not for users.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const provider = defaultProvider({ parentClientConfig: { region } });
  return async () => {
    const credentials = await provider().catch((error: unknown) => {
      throw new UserError(explainMissing(error));
    });
    if ((credentials.expiration?.getTime() ?? Infinity) <= Date.now()) throw new UserError(AWS_CREDENTIALS_EXPIRED);
    return credentials;
  };
}
