import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { useCli } from "../../support/fixtures.ts";
import { useServe } from "../../support/serve.ts";
import { expectRefusal, SERVE } from "./commands.ts";

const SECRET = { apiVersion: "v1", kind: "Secret", metadata: { name: "s", namespace: "n" }, stringData: { a: "b" } };

async function homeWithSecret() {
  const cli = useCli();
  const apply = () => cli.json(["apply", "-f", cli.write("secret.yaml", SECRET)]);
  await apply();
  return { cli, apply, key: join(cli.home, "key") };
}

it("no key is made in place of a lost one until reset-key, after which a Secret can be applied again", async () => {
  const { cli, apply, key } = await homeWithSecret();
  rmSync(key);
  expectRefusal(await cli.run(SERVE), /key is missing.*backup.*fleetroll reset-key/);
  expect(existsSync(key)).toBe(false);

  expect(await cli.run(["reset-key"])).toMatchObject({ code: 0, stdout: expect.stringContaining("again:\n  n/s\n") });

  expect((await apply()).json.items).toMatchObject([{ result: "changed" }]);
  expect((await cli.json(["reset-key"])).json).toEqual({ clusters: [], secrets: [] });
});

it("reset-key destroys neither a damaged key nor what the old one sealed", async () => {
  const { cli, key } = await homeWithSecret();
  const old = readFileSync(key);
  writeFileSync(key, old.subarray(0, 20));
  expect((await cli.json(["reset-key"])).json.secrets).toEqual(["n/s"]);
  const aside = readdirSync(cli.home).filter((name) => name.startsWith("key.damaged-"));
  expect(aside.map((name) => readFileSync(join(cli.home, name)))).toEqual([old.subarray(0, 20)]);

  writeFileSync(key, old);
  expectRefusal(await cli.run(SERVE), /key is not the one/);
  expect((await cli.json(["reset-key"])).json.secrets).toEqual([]);
});

it("reset-key leaves a home alone that is in use, or is not there", async () => {
  const cli = useCli();
  expectRefusal(await cli.run(["reset-key"]), /no fleetroll state/);
  const served = await useServe({ cli });
  const old = readFileSync(join(cli.home, "key"));
  writeFileSync(join(cli.home, "key"), randomBytes(32).toString("base64"));
  expectRefusal(await cli.run(["reset-key"]), /Stop it first/);
  await served.process.kill();
  writeFileSync(join(cli.home, "key"), old);
  expect(await cli.run(["get", "plans"])).toMatchObject({ code: 0 });
});
