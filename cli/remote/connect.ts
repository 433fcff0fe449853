import { UserError } from "../../shared/errors.ts";
import { parseWebUrl, shownUrl } from "../../shared/http/request.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { quoted } from "../../shared/text/wording.ts";
import { tokenLogin } from "./login.ts";
import { remoteApi } from "./remote-api.ts";

const FUNCTION_URL = /^[^.]+\.lambda-url\.([^.]+)\.on\.(?:aws|amazonwebservices\.com\.cn|amazonwebservices\.eu)\.?$/;
const REGION = /^[a-z]+(?:-[a-z]+)+-\d+$/;
const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/;

/** The region to sign for, or undefined if the server takes a token. */
export function signingRegion({ hostname, protocol }: URL, env: NodeJS.ProcessEnv): string | undefined {
  const own = FUNCTION_URL.exec(hostname)?.[1];
  const region = own ?? (env.FLEETROLL_AWS_REGION?.trim() || undefined);
  if (region === undefined) {
    if (!hostname.includes(".lambda-url.")) return undefined;
    throw new UserError(
      `${hostname} looks like a Lambda function URL, but is in no AWS domain that fleetroll knows. If it is right, put its region in FLEETROLL_AWS_REGION.`,
    );
  }
  if (!REGION.test(region)) {
    const source = own === undefined ? "FLEETROLL_AWS_REGION" : "--server";
    throw new UserError(`${quoted(region)} in ${source} is not an AWS region, such as eu-west-1.`);
  }
  if (protocol !== "https:" && !LOOPBACK.test(hostname))
    throw new UserError("A request that is signed for AWS goes only over TLS. Start --server with https://.");
  return region;
}

/** Makes no request yet. */
export async function connectTo(address: string, env: NodeJS.ProcessEnv): Promise<{ api: Api; metered: boolean }> {
  const base = parseWebUrl(address);
  if (!base) throw new UserError("--server is not a URL. Write one like https://fleetroll.example.com:7600.");
  const server = shownUrl(base).replace(/\/$/, "");
  const region = signingRegion(base, env);
  const login =
    region === undefined
      ? tokenLogin(server, env.FLEETROLL_TOKEN)
      : (await import("./aws-login.ts")).awsLogin(server, region);
  return { api: remoteApi(base, server, login), metered: region !== undefined };
}
