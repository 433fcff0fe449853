import { join } from "node:path";
import { expect, it } from "vitest";
import { dynamoClient } from "../../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../../shared/adapters/aws/store.ts";
import { CLUSTER_TOKEN, entriesOf, PASSPHRASE, SECRET_VALUE, stateIn, userWithFleet } from "../../support/backups.ts";
import { useCli } from "../../support/fixtures.ts";
import { awsError, useMoto } from "../../support/moto.ts";
import { expectRefusal } from "../refusal.ts";

const moto = await useMoto();
// The region comes from the key, and a server that is set for other commands is no obstacle.
const env = {
  ...moto.env,
  AWS_REGION: "ap-south-1",
  FLEETROLL_SERVER: moto.endpoint,
  FLEETROLL_PASSPHRASE: PASSPHRASE,
};

async function movingToAws(logins = {}) {
  const [cli, table, key] = [await userWithFleet(logins), await moto.createTable(), await moto.createKey()];
  expect(await cli.run(["backup", "up", "--home", cli.home], { env })).toMatchObject({ code: 0 });
  const onAws = (command, file, flags = []) =>
    cli.run([command, file, "--table", table, "--key", key, ...flags], { env });
  return { cli, key, onAws, stored: () => entriesOf(dynamoStore(dynamoClient(moto.config), table)) };
}

it("moves a home to AWS, in two goes, and back again with nothing lost", async () => {
  const { cli, onAws, stored } = await movingToAws();
  let transactions = 0;
  const fix = moto.intercept(({ operation }) =>
    operation === "TransactWriteItems" && ++transactions > 2 ? awsError("AccessDeniedException") : undefined,
  );
  expectRefusal(await onAws("restore", "up"), "access is denied");
  expectRefusal(await onAws("backup", "down"), "has not finished");
  fix();
  expect(await onAws("restore", "up")).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Everything is paused/),
  });
  const table = JSON.stringify(await stored());
  expect(table.match(/"sealed":"kms1\./g)).toHaveLength(3);
  for (const secret of [CLUSTER_TOKEN, btoa(SECRET_VALUE)]) expect(table).not.toContain(secret);
  expectRefusal(await onAws("restore", "up"), /state in the table .* already/);

  moto.calls.length = 0;
  expect(await onAws("backup", "down")).toMatchObject({ code: 0, stderr: "" });
  // All that grantBackup allows.
  expect(new Set(moto.calls.map(({ operation }) => operation))).toEqual(new Set(["Scan", "Decrypt"]));
  const back = useCli();
  expect(await back.run(["restore", join(cli.folder, "down"), "--home", back.home], { env })).toMatchObject({
    code: 0,
  });
  expect(await stateIn(back.home)).toEqual(await stateIn(cli.home));
});

it("writes nothing for credentials that run a command or read a file", async () => {
  const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "login" };
  const { onAws, stored } = await movingToAws({ a: { exec }, b: { tokenFile: "/token" } });
  expectRefusal(await onAws("restore", "up"), /cannot do: a and b\. Nothing was written.*--service-account/);
  expect(await stored()).toEqual([]);
});

it("writes nothing with a key that does not exist, and names a table that does not", async () => {
  const { key, onAws, stored } = await movingToAws();
  const gone = key.replace(/[\w-]+$/, "00000000-0000-4000-8000-000000000000");
  expectRefusal(await onAws("restore", "up", ["--key", gone]), /KMS key .* does not exist/);
  expect(await stored()).toEqual([]);
  expectRefusal(await onAws("backup", "down", ["--table", "gone"]), /table gone: it does not exist/);
});
