import { dynamoClient, kmsClient } from "../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../shared/adapters/aws/store.ts";
import { kmsVault } from "../../shared/adapters/aws/vault.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { awsCredentials } from "../aws-credentials.ts";
import type { AwsLocation, Storage } from "./storage.ts";

export async function withAwsStorage<T>(
  { table, key, region }: AwsLocation,
  work: (storage: Storage) => Promise<T>,
): Promise<T> {
  const config = { region, credentials: awsCredentials(region) };
  const [dynamo, kms] = [dynamoClient(config), kmsClient(config)];
  try {
    const [store, vault] = [dynamoStore(dynamo, table), kmsVault(kms, key, systemClock)];
    return await work({ name: `the table ${table}`, store, vault, onAws: true });
  } finally {
    dynamo.destroy();
    kms.destroy();
  }
}
