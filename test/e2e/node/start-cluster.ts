// Vitest runs this once, before the first test file.
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { freePorts } from "../../support/loopback.ts";
import { scratchFolder } from "../../support/processes.ts";
import { provideDisks } from "./disk.ts";
import { PORTS } from "./guest-files.ts";
import { boot, wire } from "./machine.ts";
import { startMirror } from "./mirror.ts";
import { startRegistry } from "./registry.ts";
import { TRANSCRIPT, timed } from "./tools.ts";

export default async function startCluster({ provide }) {
  const folder = await provideDisks();
  rmSync(TRANSCRIPT, { force: true });
  const work = scratchFolder();
  // Tests add to the mirror, so each run has its own.
  const [served, answers] = [join(work, "mirror"), join(work, "answers")];
  cpSync(join(folder, "mirror"), served, { recursive: true });
  const mirror = await startMirror(served, answers);
  const registry = await startRegistry(join(folder, "registry"));
  const [pipeline] = await freePorts(1);
  const wiring = await wire({
    [PORTS.mirror]: mirror.port,
    [PORTS.registry]: registry.port,
    [PORTS.pipeline]: pipeline,
  });
  const [server, worker] = await timed("Booting", () =>
    Promise.all((["server", "worker"] as const).map((name) => boot(folder, name, `${name}.qcow2`, wiring))),
  );
  const sshPorts = { server: server.sshPort, worker: worker.sshPort };
  provide("cluster", { folder, work, served, answers, wiring, sshPorts, apiPort: server.apiPort });
  return async () => {
    await Promise.all([server.stop(), worker.stop(), registry.stop()]);
    mirror.stop();
  };
}
