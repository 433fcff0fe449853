import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { DAY } from "../../../shared/time/clock.ts";
import { needBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { CLI_FILE } from "../../support/cli.ts";
import { calendar, cluster, recipeUpgrade } from "../../support/documents.ts";
import { eventually, useCli, useControlPlane } from "../../support/fixtures.ts";
import { SERVER } from "../../support/nodes.ts";
import { scratchFolder } from "../../support/processes.ts";
import { expectFinished } from "../../support/run.ts";
import { type Served, useServe } from "../../support/serve.ts";
import { runStep } from "../../support/workflow.ts";

const [lab, north, south] = await Promise.all(["lab", "north", "south"].map((name) => useControlPlane(name)));
const [V1, V2, V3] = ["v1.34.1+k3s1", "v1.34.2+k3s1", "v1.34.3+k3s1"];
const STAGES = [
  { name: "canary", clusters: { matchLabels: { kind: "lab" } } },
  { name: "stores", concurrency: 2 },
];
const containing = (text) => expect.stringContaining(text);
const dayIn = (days) => new Date(Date.now() + days * DAY).toISOString().slice(0, 10);

/** A Git repository with the kustomization fleet/, and the example workflow as its CI. */
async function useRepository(served: Served) {
  const [cli, bin] = [useCli(), scratchFolder()];
  writeFileSync(join(bin, "fleetroll"), `#!/bin/sh\nexec '${process.execPath}' '${CLI_FILE}' "$@"\n`, { mode: 0o755 });
  const settings = {
    "vars.FLEETROLL_SERVER": served.url,
    "secrets.FLEETROLL_VIEWER_TOKEN": await served.tokenFor("viewer"),
    "secrets.FLEETROLL_ADMIN_TOKEN": await served.tokenFor("admin"),
  };
  const runner = { cli, path: [bin, dirname(needBinary("kustomize"))], settings };
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=ops", "-c", "user.email=ops@example.com", ...args], {
      cwd: cli.folder,
      env: { PATH: process.env.PATH, HOME: cli.folder, GIT_CONFIG_NOSYSTEM: "1" },
      stdio: "pipe",
    });
  git("init");

  /** A file with no document is removed. Gives what the workflow's two jobs come to. */
  async function commit(subject: string, files: Record<string, object | undefined>) {
    const base = join(cli.folder, "fleet/base");
    for (const [name, document] of Object.entries(files)) {
      if (document) cli.write(`fleet/base/${name}.yaml`, document);
      else rmSync(join(base, `${name}.yaml`));
    }
    cli.write("fleet/base/kustomization.yaml", {
      resources: readdirSync(base).filter((name) => name !== "kustomization.yaml"),
    });
    cli.write("fleet/kustomization.yaml", {
      resources: ["base"],
      namespace: "retail",
      labels: [{ pairs: { team: "retail" } }],
    });
    git("add", "fleet");
    git("commit", "-m", subject);
    return { diff: await runStep("Diff", runner), apply: await runStep("Apply", runner) };
  }

  return {
    folder: cli.folder,
    diff: async () => (await runStep("Diff", runner)).markdown,
    /** Gives the pull request's comment. */
    async merge(...change: Parameters<typeof commit>): Promise<string | undefined> {
      const { diff, apply } = await commit(...change);
      expect([diff, apply]).toMatchObject([{ code: 0 }, { code: 0 }]);
      return diff.markdown;
    },
    /** Both jobs refuse it for that cause, and the commit is taken back. */
    async refuses(cause: RegExp, ...change: Parameters<typeof commit>): Promise<void> {
      const { diff, apply } = await commit(...change);
      const refusal = { code: 1, stderr: expect.stringMatching(cause) };
      expect([diff, apply]).toMatchObject([refusal, refusal]);
      git("reset", "--hard", "HEAD~");
    },
  };
}

async function versions(): Promise<string[]> {
  return Promise.all([lab, north, south].map(async (each) => (await each.node("s1")).version));
}

it.skipIf(skips("a fleet in Git", whatIsMissing("kustomize")))(
  "a month of commits reaches the nodes as each diff said",
  async () => {
    await Promise.all([lab, north, south].map(({ kubelet }) => kubelet.addNodes({ ...SERVER, version: V1 })));
    const served = await useServe();
    const repository = await useRepository(served);
    const upgradeTo = (version) => recipeUpgrade({ version, snapshot: false }, { stages: STAGES }, "k8s");
    const store = (name, kind = "store") => cluster(name, { timeZone: "Europe/Oslo" }, { kind });
    const until = (expected) =>
      eventually(async () => {
        const { clusters } = await served.until("k8s", {});
        const states = clusters.map(({ name, phase, reason }) => [name, reason ?? phase]);
        expect(Object.fromEntries(states)).toEqual(expected);
      });

    await served.import("lab", lab.credential);
    await served.import("north", north.credential);
    const files = { lab: cluster("lab", {}, { kind: "lab" }), north: store("north"), k8s: upgradeTo(V2) };
    expect(await repository.merge("Put the fleet in Git", files)).toContain("Starts the new rollout k8s-1");
    await served.until("k8s", { phase: "Succeeded", ended: true });
    expect(await versions()).toEqual([V2, V2, V1]);
    const unchanged = await repository.diff();
    expect(unchanged).not.toMatch(/k8s|north/);

    // The new store is declared first, so the freeze binds it from the moment that it is imported.
    // These dates have no quotes, so kustomize rewrites them.
    const freezes = [{ name: "holidays", from: dayIn(-2), to: dayIn(14) }];
    const holidays = calendar("holidays", { clusters: { matchLabels: { kind: "store", team: "retail" } }, freezes });
    expect(await repository.merge("Freeze the holidays", { holidays })).toMatch(
      /Adds the freeze "holidays"[^*]*1 cluster \(north\)/,
    );
    expect(await repository.merge("Open the south store", { south: store("south") })).toMatch(/Cluster south: create/);
    await until({ lab: "Succeeded", north: "Succeeded", south: "NotImported" });
    await served.import("south", south.credential);
    await until({ lab: "Succeeded", north: "Succeeded", south: "Frozen" });

    const subject = 'Go to "v1.34.3" $(touch injected) `touch injected`';
    expect(await repository.merge(subject, { k8s: upgradeTo(V3) })).toMatch(
      /spec\.kubernetes\.version.*v1\.34\.2.*v1\.34\.3/s,
    );
    await served.until("k8s", { rollout: "k8s-2" });
    await until({ lab: "Succeeded", north: "Frozen", south: "Frozen" });
    expect(await versions()).toEqual([V3, V2, V1]);
    expect(existsSync(join(repository.folder, "injected"))).toBe(false);

    // Neither stores any part of its commit: the freeze stays.
    await repository.refuses(/Upgrade k8s.*in progress/, "Drop the Upgrade", { k8s: undefined, holidays: undefined });
    await repository.refuses(/--prune-clusters/, "Drop a store", { north: undefined, holidays: undefined });
    expect(await repository.diff()).toBe(unchanged);

    expect(await repository.merge("Make north a pilot", { north: store("north", "pilot") })).toMatch(
      /Lifts the freeze "holidays"[^*]*1 cluster \(north\).*store -> pilot/s,
    );
    await until({ lab: "Succeeded", north: "Succeeded", south: "Frozen" });
    expect(await versions()).toEqual([V3, V3, V1]);

    // A hold is not in Git, and outlasts an apply.
    expect(await served.remote(["hold", "south", "--until", dayIn(30), "--reason", "refit"])).toMatchObject({
      code: 0,
    });
    expect(await repository.merge("End the holidays", { holidays: undefined })).toMatch(
      /Lifts the freeze "holidays"[^*]*1 cluster \(south\)/,
    );
    await until({ lab: "Succeeded", north: "Succeeded", south: "Held" });
    await served.until("k8s", { phase: "Succeeded" });
    expect(await south.jobs()).toEqual([]);
    expect(await served.remote(["unhold", "south"])).toMatchObject({ code: 0 });
    await until({ lab: "Succeeded", north: "Succeeded", south: "Succeeded" });
    await served.until("k8s", { phase: "Succeeded", ended: true });

    expect(await repository.merge("Stop upgrading", { k8s: undefined })).toMatch(/Upgrade k8s: delete/);
    expect((await served.ask("GET", "/v1/upgrades")).json.items).toEqual([]);
    expect(await repository.diff()).toBe(unchanged);
    for (const each of [lab, north, south]) await expectFinished(each, V3);
    const { stdout: events } = await served.remote(["get", "events", "-o", "json"]);
    expect(
      JSON.parse(events)
        .items.filter(({ by }) => by?.includes("a-admin"))
        .map((event) => JSON.stringify(event)),
    ).toContainEqual(containing(JSON.stringify(`by ops: ${subject}`).slice(1, -1)));
  },
);
