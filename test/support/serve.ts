import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { type Status, statusSchema } from "../../shared/model/api/views.ts";
import type { Credential } from "../../shared/model/credential.ts";
import type { Cli, CliProcess, CliResult } from "./cli.ts";
import { eventually, useCli, writeKubeconfig } from "./fixtures.ts";

interface Ask {
  /** Default: the admin's. With null, none is sent. */
  token?: string | null;
  /** Text and streams go as they are, and anything else as JSON. */
  body?: unknown;
}

/** A running `serve`, and the ways to talk to it. */
export class Served {
  readonly cli: Cli;
  readonly process: CliProcess;
  readonly url: string;
  readonly token: string;
  /** Another user, who has no home and knows only the address and a token. */
  readonly visitor = useCli();

  constructor(cli: Cli, process: CliProcess, token: string) {
    this.cli = cli;
    this.process = process;
    this.token = token;
    this.url = this.logs().find(({ url }) => url).url;
  }

  logs() {
    return this.process.stderr
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  remote(args: string[], env: Record<string, string> = {}): Promise<CliResult> {
    return this.visitor.run([...args, "--server", this.url], { env: { FLEETROLL_TOKEN: this.token, ...env } });
  }

  async ask(method: string, path: string, { token = this.token, body }: Ask = {}) {
    const asItIs = body === undefined || typeof body === "string" || body instanceof ReadableStream;
    const response = await fetch(this.url + path, {
      method,
      headers: token === null ? {} : { authorization: `Bearer ${token}` },
      body: asItIs ? body : JSON.stringify(body),
      duplex: "half",
    });
    const { status, headers } = response;
    const text = await response.text();
    return { status, headers, text, json: headers.get("content-type")?.includes("json") && JSON.parse(text) };
  }

  async tokenFor(role: string): Promise<string> {
    return (await this.ask("POST", "/v1/tokens", { body: { name: `a-${role}`, role } })).json.token;
  }

  async apply(...resources: object[]): Promise<void> {
    const { status, text } = await this.ask("POST", "/v1/apply", { body: { resources } });
    expect(status, text).toBe(200);
  }

  async import(name: string, credential: Credential, labels = {}): Promise<void> {
    const { status, text } = await this.ask("POST", "/v1/clusters", { body: { name, credential, labels } });
    expect(status, text).toBe(200);
  }

  until(upgrade: string, expected: object): Promise<Status> {
    return eventually(async () => {
      const status = statusSchema.parse((await this.ask("GET", `/v1/upgrades/${upgrade}/status`)).json);
      expect(status).toMatchObject(expected);
      return status;
    });
  }
}

export async function useServe({ cli = useCli(), flags = [], env = {} } = {}): Promise<Served> {
  const process = cli.spawn(["serve", "--listen", "127.0.0.1:0", ...flags], { env });
  await process.waitFor(/Listening on.*\n/);
  return new Served(cli, process, env.FLEETROLL_TOKEN ?? readFileSync(join(cli.home, "admin-token"), "utf8").trim());
}

/** A kubeconfig as k3s writes it, in the user's working folder. */
export function k3sKubeconfig(cli: Cli, file: string, credential: Credential): string {
  cli.write(file, readFileSync(writeKubeconfig({ default: credential }), "utf8"));
  return file;
}

export async function listed(cli: Cli, kind: string) {
  return (await cli.json(["get", kind])).json.items;
}
