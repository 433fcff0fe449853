import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, it } from "vitest";
import { scratchFolder } from "../../support/processes.ts";
import { list, startStub } from "./stub-server.ts";

it("a process can exit once its clients are closed, whatever they were waiting for", async () => {
  const stub = await startStub(({ path, query, response }) => {
    if (query.watch) response.flushHeaders();
    return path.endsWith("/nodes") && !query.watch ? list([]) : undefined;
  });
  const contents = `
    import { connect } from "../../../shared/kube/connect.ts";
    const credential = JSON.parse(process.argv[2]);
    const exec = { apiVersion: "v1", command: process.execPath, args: ["-e", "setTimeout(() => {}, 60000)"] };
    const clients = [credential, { ...credential, token: undefined, exec }].map((each) =>
      connect(each, { clock: Date, callDeadlineMs: 600_000 }));
    for (const client of clients) client.watch(() => {});
    const waiting = clients.map((client) => client.read({ kind: "identity" }).catch((error) => error.reason));
    await clients[0].read({ kind: "nodes", which: "all" });
    for (const client of clients) client.close();
    console.log(String(await Promise.all(waiting)));`;
  const outfile = join(scratchFolder(), "client.mjs");
  const stdin = { contents, resolveDir: import.meta.dirname };
  // undici is CommonJS, and needs `require` in a bundle.
  const banner = { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' };
  await build({ stdin, banner, outfile, bundle: true, platform: "node", format: "esm", loader: { ".sh": "text" } });

  const args = [outfile, JSON.stringify(stub.credential)];
  const output = await promisify(execFile)(process.execPath, args, { timeout: 40_000 });
  expect(output).toEqual({ stdout: "Unreachable,Unreachable\n", stderr: "" });
});
