import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../shared/errors.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { parseWebUrl, shownUrl, webRequest } from "../../shared/http/request.ts";
import { quoted } from "../../shared/text/wording.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { say } from "../output/print.ts";
import type { Session } from "../session.ts";
import { RemoteClient, type Transport } from "./client.ts";
import { tokenLogin } from "./login.ts";

const FUNCTION_URL = /^[^.]+\.lambda-url\.([^.]+)\.on\.(?:aws|amazonwebservices\.com\.cn|amazonwebservices\.eu)\.?$/;
const REGION = /^[a-z]+(?:-[a-z]+)+-\d+$/;

/** The region to sign for, or undefined if the server takes a token. */
export function signingRegion(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const { hostname, protocol } = server;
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
  if (protocol !== "https:" && !isLoopback(hostOf(server)))
    throw new UserError("A request that is signed for AWS goes only over TLS. Start --server with https://.");
  return region;
}

const NETWORK: Transport = { request: webRequest, clock: systemClock, sleep, random: Math.random, onDelay: say };

/** Makes no request yet. */
export async function connectTo(address: string, env: NodeJS.ProcessEnv, transport = NETWORK): Promise<Session> {
  const base = parseWebUrl(address);
  if (!base) throw new UserError("--server is not a URL. Write one like https://fleetroll.example.com:7600.");
  const server = shownUrl(base).replace(/\/$/, "");
  const region = signingRegion(base, env);
  const login =
    region === undefined
      ? tokenLogin(server, env.FLEETROLL_TOKEN)
      : (await import("./aws-login.ts")).awsLogin(server, region);
  const client = new RemoteClient(base, server, login, transport);
  return { api: client.api(), apiForOrder: (id) => client.api(id), server, metered: region !== undefined };
}
