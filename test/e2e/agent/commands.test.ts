import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, it } from "vitest";
import { inClusterLogin } from "../../../runtime/agent/config.ts";
import { podsToDrain } from "../../../shared/engine/node/drain.ts";
import { synth } from "../../cdk/synth.ts";
import { useCli } from "../../support/fixtures.ts";
import { scratchFolder } from "../../support/processes.ts";

const ROOT = join(import.meta.dirname, "../../..");
const [SERVER, TOKEN] = ["--server=https://pipeline.test", { FLEETROLL_TOKEN: "token" }];

it.each([
  ["agent --cluster ship", TOKEN, "Give --server URL"],
  [`agent --cluster ship ${SERVER}`, {}, "fleetroll import ship --agent"],
  ["agent --cluster ship --server http://pipeline.test", TOKEN, "only over TLS"],
  [`agent --cluster ../v1 ${SERVER}`, TOKEN, "The cluster's name"],
  [`agent --cluster ship ${SERVER}`, { ...TOKEN, FLEETROLL_CA: "/etc/ca.pem" }, "not a file's name"],
  [`agent --cluster ship ${SERVER}`, TOKEN, "Give --kubeconfig"],
  ["import --agent", {}, "needs the cluster's name"],
  ["import ship --agent --kubeconfig k", {}, "cannot be used with"],
  ["import ship --agent --grace soon", {}, "not a duration"],
  ["import ship --grace 1h", {}, "needs --agent"],
  ["manifest --agent --server http://pipeline.test", {}, "only over TLS"],
])("fleetroll %s says what is wrong", async (line, env, remedy) => {
  expect(await useCli().run(line.split(" "), { env })).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining(remedy),
  });
});

it("in a pod it takes the pod's account, whose token rotates, and no proxy to its own API", () => {
  const cli = useCli();
  cli.write("ca.crt", "PEM");
  expect(inClusterLogin({ KUBERNETES_SERVICE_HOST: "fd00::1", HTTPS_PROXY: "http://proxy.test" }, cli.folder)).toEqual({
    credential: { server: "https://[fd00::1]:443", certificateAuthority: "PEM", tokenFile: join(cli.folder, "token") },
    env: {},
  });
});

it("its Deployment tolerates every taint, has its token from a Secret, and is left alone by a drain", async () => {
  const { items } = (
    await useCli().json(["manifest", "--agent", "--server", "https://pipeline.test/$(A)", "--cluster", "ship"])
  ).json;
  const { metadata, spec } = items.at(-1).spec.template;
  expect(items.map(({ kind }) => kind)).not.toContain("Secret");
  expect(spec.dnsPolicy, "it needs no pod that a drain evicts").toBe("Default");
  expect(spec.tolerations).toEqual([{ operator: "Exists" }]);
  expect(spec.containers[0].args).toEqual(["agent", "--server", "https://pipeline.test/$$(A)", "--cluster", "ship"]);
  expect(spec.containers[0].env[0]).toEqual({
    name: "FLEETROLL_TOKEN",
    valueFrom: { secretKeyRef: { name: "fleetroll-agent", key: "token" } },
  });
  const pods = [metadata.labels, {}].map((labels) => ({
    labels,
    phase: "Running",
    controller: { kind: "ReplicaSet" },
  }));
  expect(await podsToDrain({ read: async () => pods }, "w1", {}, 0)).toEqual({ pods: [pods[1]] });
});

it("its token outlasts a backup and a restore", async () => {
  const [old, fresh, env] = [useCli(), useCli(), { FLEETROLL_PASSPHRASE: "a passphrase that is long enough" }];
  await old.run(["import", "ship", "--agent"]);
  const file = join(old.folder, "fleet.backup");
  expect(await old.run(["backup", file], { env })).toMatchObject({ code: 0 });
  expect(await fresh.run(["restore", file], { env })).toMatchObject({ code: 0 });
  expect((await fresh.run(["import", "ship", "--agent"])).stderr).toContain("The previous token no longer works");
});

it("on AWS its entry point is the only one that is open, and cannot use up the account's concurrency", () => {
  const { template, functions, remove } = synth({ "fleetroll:agents": true });
  remove();
  const open = Object.values(template.Resources).filter(({ Properties }) => Properties?.AuthType === "NONE");
  expect(open.map(({ Properties }) => Properties.TargetFunctionArn["Fn::GetAtt"][0])).toEqual([
    functions.agent.logicalId,
  ]);
  expect(template.Resources[functions.agent.logicalId].Properties.ReservedConcurrentExecutions).toBe(250);
  expect(template.Outputs).toHaveProperty("AgentUrl");
});

// No engine runs here. Each stage is a folder, and `npm ci`, which needs the registry, is the checkout's own install.
it("the Dockerfile's steps make a folder in which the agent starts", () => {
  const context = scratchFolder();
  for (const [, name] of readFileSync(join(ROOT, ".dockerignore"), "utf8").matchAll(/^!(.+)$/gm))
    cpSync(join(ROOT, name), join(context, name), { recursive: true });
  const stages = new Map();
  let [stage, cwd, entry] = [];
  for (const [, verb, rest] of readFileSync(join(ROOT, "Dockerfile"), "utf8").matchAll(/^([A-Z]+) (.*)$/gm)) {
    const words = rest.split(" ");
    if (verb === "FROM") {
      stage = scratchFolder();
      stages.set(`--from=${words[2]}`, stage);
    } else if (verb === "WORKDIR") {
      cwd = join(stage, rest);
      mkdirSync(cwd);
    } else if (verb === "COPY") {
      const [target, from] = [words.pop(), stages.has(words[0]) ? stages.get(words.shift()) : context];
      for (const source of words)
        cpSync(join(from, source), join(cwd, target, target.endsWith("/") ? basename(source) : ""), {
          recursive: true,
        });
    } else if (rest.startsWith("npm ci ")) symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
    else if (verb === "RUN") execFileSync("sh", ["-c", rest], { cwd });
    else if (verb === "ENTRYPOINT") entry = JSON.parse(rest);
  }
  const env = { PATH: process.env.PATH, ...TOKEN };
  const { stderr } = spawnSync(entry[0], [join(stage, entry[1]), "agent", SERVER, "--cluster=ship"], {
    env,
    encoding: "utf8",
  });
  expect(stderr).toMatch(/^error: The agent is not running in a pod/);
  expect(readFileSync(join(cwd, "LICENSE"), "utf8")).toContain("Apache License");
  expect(readFileSync(join(cwd, "node_modules/zod/LICENSE"), "utf8")).toContain("MIT License");
});
