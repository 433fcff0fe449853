import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CliProcess } from "../../support/cli.ts";
import { freePorts } from "../../support/loopback.ts";
import { scratchFolder, spawnOwned } from "../../support/processes.ts";
import { until } from "./tools.ts";

const OCI = "application/vnd.oci.image";

/** Debian's build of the registry that Docker Hub runs, on loopback. */
export async function startRegistry(storage: string) {
  const [port] = await freePorts(1);
  const file = join(scratchFolder(), "config.yml");
  const settings = { storage: { filesystem: { rootdirectory: storage } }, http: { addr: `127.0.0.1:${port}` } };
  writeFileSync(file, JSON.stringify({ version: "0.1", ...settings }));
  const registry = new CliProcess(spawnOwned("docker-registry", ["serve", file], {}));
  await until(() => fetch(`http://127.0.0.1:${port}/v2/`), 1);
  return { port, stop: () => registry.kill() };
}

export interface Image {
  /** Its registry is dropped, since the nodes ask this one for every image. */
  name: string;
  /** Files of tar. They are not compressed, to spare an emulated processor. */
  layers: string[];
  config?: { Entrypoint?: string[]; Cmd?: string[]; User?: string };
}

export async function push(port: number, { name, layers, config }: Image): Promise<void> {
  const [repository, tag] = name.replace(/^[^/]*\.[^/]*\//, "").split(":");
  const base = `http://127.0.0.1:${port}/v2/${repository}`;
  async function send(method: string, url: string, type = "application/octet-stream", body?: Buffer | string) {
    const response = await fetch(url, { method, body, headers: { "content-type": type } });
    if (!response.ok) throw new Error(`${method} ${url} gave ${response.status}: ${await response.text()}`);
    return response;
  }
  async function blob(kind: string, bytes: Buffer) {
    const digest = `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
    if (!(await fetch(`${base}/blobs/${digest}`, { method: "HEAD" })).ok) {
      const upload = (await send("POST", `${base}/blobs/uploads/`)).headers.get("location");
      await send("PUT", `${upload}&digest=${digest}`, undefined, bytes);
    }
    return { mediaType: `${OCI}.${kind}`, digest, size: bytes.length };
  }

  const pushed = [];
  for (const layer of layers) pushed.push(await blob("layer.v1.tar", readFileSync(layer)));
  const settings = {
    architecture: "amd64",
    os: "linux",
    config: { Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], ...config },
    rootfs: { type: "layers", diff_ids: pushed.map(({ digest }) => digest) },
  };
  const mediaType = `${OCI}.manifest.v1+json`;
  const described = await blob("config.v1+json", Buffer.from(JSON.stringify(settings)));
  const manifest = { schemaVersion: 2, mediaType, config: described, layers: pushed };
  await send("PUT", `${base}/manifests/${tag}`, mediaType, JSON.stringify(manifest));
}
