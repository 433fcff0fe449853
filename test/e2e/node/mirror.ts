import { createHash } from "node:crypto";
import {
  appendFileSync,
  createReadStream,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { listen } from "../../support/loopback.ts";
import { buildPackage, kubernetesPackage, publish, repositoryOf } from "./packages.ts";
import { PROGRAMS, released, VERSIONS } from "./tools.ts";

/** Writes each release's programs as dl.k8s.io lays them out, and its packages as pkgs.k8s.io does. */
export async function fillMirror(folder: string, keyHome: string): Promise<void> {
  for (const version of VERSIONS) {
    const programs = join(folder, version, "bin/linux/amd64");
    mkdirSync(programs, { recursive: true });
    for (const name of PROGRAMS) {
      const file = released(version, name);
      symlinkSync(file, join(programs, name));
      writeFileSync(join(programs, `${name}.sha256`), createHash("sha256").update(readFileSync(file)).digest("hex"));
      await buildPackage(join(folder, repositoryOf(version)), kubernetesPackage(name, version));
    }
  }
  for (const repository of new Set(VERSIONS.map(repositoryOf))) await publish(join(folder, repository), keyHome);
}

/** Serves a folder on loopback. Each answer is added to `answers`, as `200 /v1.33.4/bin/linux/amd64/kubeadm`. */
export async function startMirror(folder: string, answers: string) {
  writeFileSync(answers, "");
  const server = createServer(({ url = "" }, response) => {
    const path = decodeURIComponent(new URL(url, "http://mirror").pathname);
    const found = statSync(join(folder, path), { throwIfNoEntry: false });
    response.statusCode = found?.isFile() ? 200 : 404;
    appendFileSync(answers, `${response.statusCode} ${path}\n`);
    if (found?.isFile()) createReadStream(join(folder, path)).pipe(response.setHeader("content-length", found.size));
    else response.end();
  });
  return { port: await listen(server), stop: () => server.close().closeAllConnections() };
}
