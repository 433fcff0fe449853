import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { calendar, cluster, patchPlan, secret } from "../../support/documents.ts";
import { useCli } from "../../support/fixtures.ts";
import { useServe } from "../../support/serve.ts";

const SET = ["--prune", "--applyset", "git"];
const FREEZE = { name: "holidays", from: "2090-12-20", to: "2091-01-03" };

it("takes a folder through diff, apply, prune and delete on a home", async () => {
  const cli = useCli();
  const frozen = cli.write("fleet/calendar.yaml", calendar("retail", { freezes: [FREEZE] }));
  cli.write("fleet/clusters.yaml", cluster("a"), cluster("b"));
  const diff = ["diff", "-f", "fleet", ...SET, "--detailed-exitcode"];
  expect(await cli.run(diff)).toMatchObject({ code: 2, stdout: expect.stringContaining("3 to create") });
  expect(await cli.run(["apply", "-f", "fleet", "--prune"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--applyset"),
  });
  expect(existsSync(cli.home)).toBe(false);
  await cli.run(["apply", "-f", "fleet", ...SET]);
  expect(await cli.run(diff)).toMatchObject({ code: 0, stdout: "No changes.\n" });

  cli.write("fleet/calendar.yaml", calendar("retail", { freezes: [] }));
  expect((await cli.json(diff)).json.items).toEqual([
    {
      ...{
        kind: "Calendar",
        name: "retail",
        action: "change",
        fields: [{ path: "spec.freezes", from: [FREEZE], to: [] }],
      },
      effects: [expect.stringMatching(/^Lifts the freeze "holidays" .* on 2 clusters/)],
    },
  ]);
  expect((await cli.run(["apply", "-f", "fleet", ...SET, "--reason", "PR 7"])).stdout).toContain(
    "Calendar retail changed: spec.freezes[holidays]\n",
  );
  expect((await cli.run(["get", "events"])).stdout).toContain(
    "Calendar retail was changed: spec.freezes[holidays]. (PR 7)",
  );

  expect(await cli.run(["delete", "-f", frozen])).toMatchObject({ code: 0, stdout: "Calendar retail deleted\n" });
  expect(await cli.run(["delete", "-f", "fleet"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("fleet/calendar.yaml:1: Calendar retail is not stored, so nothing was deleted"),
  });
  expect((await cli.json(["delete", "-f", "fleet", "--ignore-not-found"])).json.items).toHaveLength(2);
});

it.each([
  ["a subfolder", "fleet/more/secret.yaml", secret("key", { a: "b" })],
  [
    "a Secret that SOPS has encrypted",
    "fleet/secret.yaml",
    { ...secret("key", { a: "ENC[AES256_GCM,data:x]" }), sops: { version: "3" } },
  ],
])("prunes nothing while %s is not read", async (_what, file, document) => {
  const cli = useCli();
  cli.write("fleet/cluster.yaml", cluster("a"));
  await cli.run(["apply", "-f", "fleet", "-f", cli.write("plain.yaml", secret("key", { a: "b" })), ...SET]);
  cli.write(file, document);
  for (const command of ["diff", "apply"])
    expect(await cli.run([command, "-f", "fleet", ...SET])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("was not read"),
    });
  expect((await cli.json(["get", "secrets"])).json.items).toHaveLength(1);
});

it("sends a viewer's secrets nowhere, and exits 1 with a comment that says why apply would be refused", async () => {
  const served = await useServe();
  const documents = [
    secret("key", { a: "MARK" }),
    patchPlan({ upgrade: { image: "x/y", args: ["https://me:MARK@localhost/"] } }),
  ];
  const all = served.visitor.write("all.yaml", ...documents, cluster("a"));
  await served.remote(["import", "a", "--agent"]);
  await served.remote(["apply", "-f", all, ...SET]);

  const bodies: string[] = [];
  const recorder = createServer(async (request, response) => {
    const body = await text(request);
    bodies.push(body);
    const answer = await served.ask(request.method, request.url, { token, body: body || undefined });
    response.writeHead(answer.status).end(answer.text);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void recorder.close());
  const token = await served.tokenFor("viewer");
  const asViewer = (...args: string[]) =>
    served.visitor.run(["diff", ...args, ...SET, "--server", `http://127.0.0.1:${recorder.address().port}`], {
      env: { FLEETROLL_TOKEN: token },
    });

  expect(await asViewer("-f", all, "--detailed-exitcode")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Secret system-upgrade/key: data"),
  });
  expect(bodies.join()).toContain('"Secret"');
  expect(bodies.join()).not.toContain("MARK");
  const refused = await asViewer(
    "-f",
    served.visitor.write("fewer.yaml", ...documents),
    "-o",
    "markdown",
    "--detailed-exitcode",
  );
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("--prune-clusters") });
  expect(refused.stdout).toMatch(/would be refused.*Deletes the credential of 1 cluster/s);
  expect(await served.remote(["apply", "-f", "fewer.yaml", ...SET, "--yes"])).toMatchObject({ code: 1 });
  expect(await served.remote(["apply", "-f", "fewer.yaml", ...SET, "--prune-clusters"])).toMatchObject({ code: 0 });
});

it("compresses files that are past a request's limit, and refuses a body that unpacks to too much", async () => {
  const served = await useServe();
  const large = (name) => ({ ...cluster(name), metadata: { name, annotations: { note: "x".repeat(200_000) } } });
  served.visitor.write("large.yaml", ...Array.from({ length: 25 }, (_, index) => large(`c${index}`)));
  expect((await served.remote(["diff", "-f", "large.yaml"])).stdout).toContain("25 resources: 25 to create.");
  const packed = async (json: string) =>
    (await served.ask("POST", "/v1/diff", { body: { gzip: gzipSync(json).toString("base64") } })).status;
  expect(await packed(`{"resources":[]${" ".repeat(17_000_000)}}`)).toBe(413);
  expect(await packed(`{"resources":[${"0,".repeat(3_000_000)}0]}`)).toBe(413);
  expect(await served.ask("POST", "/v1/diff", { body: { gzip: "no" } })).toMatchObject({ status: 400 });
});
