import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import type { Silence } from "./alertmanager-model.ts";
import { needBinary, skips, whatIsMissing } from "./binaries.ts";
import { eventually } from "./eventually.ts";
import { freePorts } from "./loopback.ts";
import { kill, scratchFolder, spawnOwned } from "./processes.ts";

const PROGRAM = "prometheus-alertmanager";

export function lacksAlertmanager(): boolean {
  return skips("a real Alertmanager", whatIsMissing(PROGRAM));
}

/** The real program, on loopback and with no peers, until the test ends. It notifies the webhook `pager` at once. */
export async function useAlertmanager(pager?: string) {
  const [folder, [port]] = [scratchFolder(), await freePorts(1)];
  const config = join(folder, "config.yml");
  const route = { receiver: "pager", group_by: ["..."], group_wait: "0s", group_interval: "200ms" };
  const receiver = { name: "pager", webhook_configs: pager === undefined ? [] : [{ url: pager }] };
  writeFileSync(config, JSON.stringify({ route, receivers: [receiver] }));
  const flags = [`--config.file=${config}`, `--storage.path=${folder}`, `--web.listen-address=127.0.0.1:${port}`];
  const start = () => spawnOwned(needBinary(PROGRAM), [...flags, "--cluster.listen-address="], { stdio: "ignore" });
  let child = start();
  onTestFinished(() => kill(child));
  const url = `http://127.0.0.1:${port}`;

  async function ask(path: string, body?: object) {
    const post = body && {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    const response = await fetch(`${url}/api/v2/${path}`, post);
    expect(response.status).toBe(200);
    return body ? undefined : response.json();
  }

  await eventually(() => ask("status"));
  const silences = (): Promise<(Silence & { status: { state: string } })[]> => ask("silences");
  return {
    url,
    /** It forgets its alerts. */
    async restart(): Promise<void> {
      await kill(child);
      child = start();
      await eventually(() => ask("status"));
    },
    firing: (): Promise<{ labels: Record<string, string> }[]> => ask("alerts"),
    silences,
    active: async () => (await silences()).filter(({ status }) => status.state === "active"),
    fire: (...alerts: Record<string, string>[]) =>
      ask(
        "alerts",
        alerts.map((labels) => ({ labels })),
      ),
    /** The names of the alerts that a silence hides. */
    silenced: async (): Promise<string[]> =>
      (await ask("alerts")).flatMap(({ labels, status }) => (status.silencedBy.length > 0 ? labels.alertname : [])),
  };
}
