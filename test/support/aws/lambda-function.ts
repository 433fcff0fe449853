import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { hasEnded, kill, spawnOwned } from "../processes.ts";
import { arnOf, REGION } from "./template.ts";

const HOST = fileURLToPath(new URL("function-host.mjs", import.meta.url));

export interface FunctionSetup {
  name: string;
  folder: string;
  /** As Lambda takes it: `index.handler`. */
  handler: string;
  timeoutMs: number;
  megabytes: number;
  env: Record<string, string>;
}

/** Runs a bundle as Lambda does: a process takes one invocation at a time, and another starts when all are busy. */
export class LambdaFunction {
  readonly setup: FunctionSetup;
  readonly #all: ChildProcess[] = [];
  readonly #idle: ChildProcess[] = [];
  #running = 0;
  #stopped = false;
  /** All that its processes have printed. */
  logs = "";
  invocations = 0;
  peakConcurrency = 0;
  /** Invocations that threw, crashed or ran out of time. */
  readonly failures: string[] = [];

  constructor(setup: FunctionSetup) {
    this.setup = setup;
  }

  /** Gives nothing if the invocation failed. */
  async invoke<Result>(event: object): Promise<{ result: Result } | undefined> {
    if (this.#stopped) return undefined;
    const child = this.#idle.pop() ?? this.#start();
    this.invocations++;
    this.peakConcurrency = Math.max(this.peakConcurrency, ++this.#running);
    const { result, error } = await this.#ask(child, event);
    this.#running--;
    if (!hasEnded(child)) this.#idle.push(child);
    if (error === undefined) return { result };
    if (!this.#stopped) this.failures.push(error);
    return undefined;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#all.map(kill));
  }

  #ask(child: ChildProcess, event: object): Promise<{ result?; error?: string }> {
    const { name, timeoutMs, megabytes } = this.setup;
    const context = {
      functionName: name,
      functionVersion: "$LATEST",
      invokedFunctionArn: arnOf("lambda", `function:${name}`),
      memoryLimitInMB: String(megabytes),
      awsRequestId: randomUUID(),
    };
    return new Promise((resolve) => {
      const timer = setTimeout(() => child.kill("SIGKILL"), timeoutMs);
      const onExit = (code, signal): void => settle({ error: `It crashed or ran out of time (${code ?? signal}).` });
      function settle(outcome): void {
        clearTimeout(timer);
        child.off("exit", onExit).off("message", settle);
        resolve(outcome);
      }
      child.on("exit", onExit).on("message", settle);
      child.send({ event, context, deadline: Date.now() + timeoutMs }, () => {});
    });
  }

  #start(): ChildProcess {
    const { name, folder, handler, megabytes, env } = this.setup;
    const [file, exported = ""] = handler.split(".");
    const child = spawnOwned(process.execPath, [HOST, join(folder, `${file}.mjs`), exported], {
      cwd: folder,
      stdio: ["ignore", "pipe", "pipe", "ipc"],
      env: {
        AWS_REGION: REGION,
        AWS_LAMBDA_FUNCTION_NAME: name,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(megabytes),
        AWS_EC2_METADATA_DISABLED: "true",
        HOME: folder,
        ...env,
      },
    });
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text) => {
        this.logs += text;
      });
    }
    child.once("exit", () => {
      if (this.#idle.includes(child)) this.#idle.splice(this.#idle.indexOf(child), 1);
      if (!this.#stopped) this.failures.push("A process ended.");
    });
    this.#all.push(child);
    return child;
  }
}
