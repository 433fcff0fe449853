import { expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { csvLine } from "../../../cli/output/csv.ts";
import { openHome } from "../../../runtime/embedded/home/home.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";
import { server, worker } from "../../support/nodes.ts";
import { documents } from "../../support/sandbox-fleet.ts";
import { SandboxWorld } from "../../support/sandbox-pipeline.ts";

const WHY = " =cmd|'/c calc'!A0 <img src=x> @team `für`\n\u001b[31mred";

/** A home in which one node is upgraded, and the next is in progress. */
async function useHalfUpgraded() {
  const cli = useCli();
  const world = new SandboxWorld();
  onTestFinished(() => world.close());
  const home = await world.addHome(await openHome(cli.home, "create", world.timeline));
  const shows = { osImage: "=Evil|OS", kernel: "6.10" };
  const edge = await world.addCluster({ name: "edge", nodes: [server("s1", { shows }), worker("w1")] });
  edge.script({ node: "w1", hold: true });
  await home.apply(documents({ stages: [{ name: "all", approval: true }] }, { jobActiveDeadlineSecs: 900 }));
  await home.api.approve({ upgrade: "up", stage: "all", reason: WHY });
  await world.runFor(4 * MINUTE);
  await home.stop();
  const formats = async (...words: string[]) => {
    const all = [["-o", "json"], ["-o", "yaml"], ["-o", "csv"], ["-o", "markdown"], []];
    const [json, yaml, csv, markdown, text] = await Promise.all(all.map((flags) => cli.run([...words, ...flags])));
    const undated = ({ generatedAt: _at, nextCheckAt: _next, ...rest }) => rest;
    expect(undated(parse(yaml.stdout))).toEqual(undated(JSON.parse(json.stdout)));
    return { data: JSON.parse(json.stdout), csv, markdown, text };
  };
  return { cli, formats };
}

it("prints both reports in every format, with users' text as text", async () => {
  const { formats } = await useHalfUpgraded();
  const rollout = await formats("report", "rollout", "up");
  expect(rollout.data.events.find(({ type }) => type === "Approved")).toMatchObject({ by: "tester", note: WHY });
  expect(rollout.data.nodes).toMatchObject([
    {
      node: "s1",
      from: OLD,
      to: NEW,
      outcome: "Succeeded",
      startedAt: expect.any(String),
      endedAt: expect.any(String),
    },
    { node: "w1", outcome: "InProgress" },
  ]);
  expect(rollout.csv.stdout).toMatch(/^\ufeffrollout,time,type,/);
  expect(rollout.csv.stdout).toContain(",Approved,tester,\"' =cmd|'/c calc'!A0 <img src=x> @team `für`\nred\",");
  expect(rollout.markdown.stdout).toContain("| ``  =cmd\\|'/c calc'!A0 <img src=x> @team `für` red `` |");
  expect(rollout.text.stdout).toContain("2 attempts on nodes: 1 Succeeded, 1 InProgress.");
  expect(rollout.text.stdout).not.toContain("\u001b");

  const versions = await formats("report", "versions");
  expect(versions.data.items).toMatchObject([
    { cluster: "edge", version: OLD, supported: false, nodes: [{ version: NEW }, { version: OLD }] },
  ]);
  expect(versions.csv.stdout).toContain(",'=Evil|OS,,unknown,'6.10,");
  expect(versions.csv.stderr).toContain("has no date for =Evil|OS");
  expect(versions.markdown.stdout).toContain("| ` =Evil\\|OS ` | unknown | 6.10 |");
  expect(versions.text.stdout).toMatch(/^edge +w1 +v1\.33\.4\+k3s1 +ended 2026-06-28$/m);
});

it("says when each cluster was last read, and warns if that was long ago", async () => {
  const cli = useCli();
  const world = new SandboxWorld(Date.UTC(2020, 0, 6));
  onTestFinished(() => world.close());
  const home = await world.addHome(await openHome(cli.home, "create", world.timeline));
  await world.addCluster({ name: "edge", nodes: [server("s1")] });
  await home.stop();
  const { stdout } = await cli.run(["report", "versions", "-o", "markdown"]);
  expect(stdout).toMatch(/^\| edge .* Mon 2020-01-06 00:00:00 UTC \|/m);
  expect(stdout).toContain("The last read of 1 cluster is over 2 days old");
});

it("takes back the support table that it prints, and names the line of each fault in one", async () => {
  const cli = useCli();
  const { stdout } = await cli.run(["support-table", "show"]);
  const edited = stdout.replaceAll('"', "").replace("1.30: 2025-07-15", "1.30: 2035-07-15");
  expect(await cli.run(["support-table", "set", "-"], { stdin: edited })).toMatchObject({ code: 0 });
  expect((await cli.json(["support-table", "show"])).json.kubernetes).toMatchObject({ "1.30": "2035-07-15" });

  cli.write("bad.yaml", "updated: 2026-01-01\nkubernetes:\n  1.30: soon\n  v1.31: 2026-01-01\nos: {}");
  const { code, stderr } = await cli.run(["support-table", "set", "bad.yaml"]);
  expect([code, stderr.match(/bad\.yaml:\d/g).sort()]).toEqual([1, ["bad.yaml:3", "bad.yaml:4", "bad.yaml:5"]]);
});

it.each([
  ["=1+1", "'=1+1"],
  ["\t \u200b@SUM(A1)", "\"'\t' \u200b@SUM(A1)\""],
  ["\r-2", "\\u000d-2"],
  ["＝1", "'＝1"],
  ["a;=1", '"a;\'=1"'],
  ['a\n"+1', '"a\n\'""+1"'],
  ["1.30", "'1.30"],
  ["0042", "'0042"],
  ["1e5", "'1e5"],
  ["42", "42"],
  ["2025-11-11", "2025-11-11"],
  ["v1.30.1+k3s1", "v1.30.1+k3s1"],
])("writes %j to CSV as %j", (text, cell) => {
  expect(csvLine([text, undefined])).toBe(`${cell},\r\n`);
});
