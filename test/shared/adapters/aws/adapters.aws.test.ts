import { setTimeout as sleep } from "node:timers/promises";
import { dynamoClient, kmsClient, sqsClient } from "../../../../shared/adapters/aws/clients.ts";
import { sqsQueue } from "../../../../shared/adapters/aws/queue.ts";
import { dynamoStore } from "../../../../shared/adapters/aws/store.ts";
import { kmsVault } from "../../../../shared/adapters/aws/vault.ts";
import { systemClock } from "../../../../shared/time/clock.ts";
import { useMoto } from "../../../support/moto.ts";
import { queueContract } from "../queue-contract.ts";
import { storeContract } from "../store-contract.ts";
import { vaultContract } from "../vault-contract.ts";

const moto = await useMoto();

storeContract("DynamoDB", async () => dynamoStore(dynamoClient(moto.config), await moto.createTable()));
queueContract("SQS", async () => ({
  queue: sqsQueue(sqsClient(moto.config), await moto.createQueues(["one", "two"])),
  pass: (ms) => sleep(ms + 50),
}));
vaultContract("KMS", async () => kmsVault(kmsClient(moto.config), await moto.createKey(), systemClock));
