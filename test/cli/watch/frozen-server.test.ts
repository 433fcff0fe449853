import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { exitCodeFor, RolloutWatcher } from "../../../cli/watch/watcher.ts";
import { stopAfterTest } from "../../shared/kube/stub-server.ts";
import { plan } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";
import { listen } from "../../support/loopback.ts";

test.each([0, 3])("a watcher whose pipeline freezes after %i answers ends with its timeout", async (answers) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const watcher = new RolloutWatcher();
  Object.assign(watcher.display, { show: vi.fn(), note: vi.fn(), end: vi.fn() });
  const running = { phase: "Running", ended: false };
  let asked = 0;
  const api = { status: () => (asked++ < answers ? Promise.resolve(running) : new Promise(() => {})) };
  const start = Date.now();
  const ended = watcher.watch(api, { upgrades: ["up"], deadline: start + 4000 }).then((end) => [end, Date.now()]);
  await vi.runAllTimersAsync();
  const [watched, at] = await ended;
  expect([at - start, exitCodeFor(watched), watched.statuses]).toEqual([4000, 4, answers ? [running] : []]);
  expect(watcher.display.note).toHaveBeenCalledWith(expect.stringContaining("has not answered"));
});

test("wait and run end by their timeout, and wait by Ctrl-C, when the server never answers", async () => {
  const [server, other] = [createServer(), createServer()];
  for (const each of [server, other]) stopAfterTest(each);
  const asked = new Promise((resolve) => other.once("request", resolve));
  const [url, otherUrl] = [`http://127.0.0.1:${await listen(server)}`, `http://127.0.0.1:${await listen(other)}`];
  const cli = useCli();
  const options = { env: { FLEETROLL_TOKEN: "token" } };
  const flags = ["--server", url, "--timeout", "1s"];
  const endless = cli.spawn(["wait", "up", "--server", otherUrl], options);
  const results = await Promise.all([
    cli.run(["wait", "up", ...flags], options),
    cli.run(["run", "--imported", "-f", cli.write("plan.yaml", plan("p")), ...flags], options),
    asked.then(() => endless.interrupt()),
  ]);
  expect(results).toMatchObject([
    { code: 4, stderr: expect.stringContaining("has not answered in time") },
    { code: 4, stderr: expect.stringContaining("may or may not have started") },
    { code: 130, stderr: expect.stringContaining("has not answered in time") },
  ]);
});
