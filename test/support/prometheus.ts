import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { parse, stringify } from "yaml";
import { needBinary, skips, whatIsMissing } from "./binaries.ts";
import { freePorts } from "./loopback.ts";
import { kill, scratchFolder, spawnOwned } from "./processes.ts";

export const MONITORING = join(import.meta.dirname, "../../examples/deploy/monitoring");

export function lacksPrometheus(): boolean {
  return skips("a real Prometheus", whatIsMissing("prometheus", "promtool"));
}

/** The real program, with the example's job and rules. It scrapes that loopback address, and sends no alert. */
export async function usePrometheus(target: string, token: string) {
  const [folder, [port]] = [scratchFolder(), await freePorts(1)];
  const example = parse(readFileSync(join(MONITORING, "prometheus.yml"), "utf8"));
  const config = {
    global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
    rule_files: example.rule_files.map((file) => join(MONITORING, file)),
    scrape_configs: [{ ...example.scrape_configs[0], static_configs: [{ targets: [target] }] }],
  };
  writeFileSync(join(folder, "config.yml"), stringify(config));
  writeFileSync(join(folder, example.scrape_configs[0].authorization.credentials_file), `${token}\n`);
  const flags = [`--config.file=${folder}/config.yml`, `--storage.tsdb.path=${folder}/data`];
  const child = spawnOwned(needBinary("prometheus"), [...flags, `--web.listen-address=127.0.0.1:${port}`], {
    stdio: "ignore",
  });
  onTestFinished(() => kill(child));

  async function ask(path: string) {
    const reply = await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json();
    expect(reply, path).toMatchObject({ status: "success" });
    return reply.data;
  }
  return {
    stop: () => kill(child),
    query: async (query: string): Promise<{ labels: Record<string, string>; value: number }[]> =>
      (await ask(`query?${new URLSearchParams({ query })}`)).result.map(({ metric, value }) => ({
        labels: metric,
        value: Number(value[1]),
      })),
    rules: async () => (await ask("rules")).groups.flatMap(({ rules }) => rules),
  };
}
