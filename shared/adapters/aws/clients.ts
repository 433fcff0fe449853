import { DynamoDBClient, type DynamoDBClientConfig } from "@aws-sdk/client-dynamodb";
import { KMSClient } from "@aws-sdk/client-kms";
import { SQSClient } from "@aws-sdk/client-sqs";
import { type ClientSettings, clientSettings } from "./client-settings.ts";

// A call with its retries ends within about 15 s. Nothing runs at the top level, so a bundle holds only the clients it uses.

/** What is left out comes from the environment and the profile, as in any AWS tool. */
export type ClientConfig = Pick<DynamoDBClientConfig, "region" | "credentials" | "profile"> & { endpoint?: string };

function beforeEachCall({ dropStaleSockets }: ClientSettings) {
  return <Args, Result>(next: (args: Args) => Result) =>
    (args: Args): Result => {
      dropStaleSockets();
      return next(args);
    };
}

export function dynamoClient(config: ClientConfig = {}): DynamoDBClient {
  const settings = clientSettings();
  const client = new DynamoDBClient({ ...settings.config, ...config });
  client.middlewareStack.add(beforeEachCall(settings), { step: "initialize" });
  return client;
}

export function sqsClient(config: ClientConfig = {}): SQSClient {
  const settings = clientSettings();
  // Otherwise the host in a queue's URL would win over AWS_ENDPOINT_URL.
  const client = new SQSClient({ ...settings.config, useQueueUrlAsEndpoint: false, ...config });
  client.middlewareStack.add(beforeEachCall(settings), { step: "initialize" });
  return client;
}

export function kmsClient(config: ClientConfig = {}): KMSClient {
  const settings = clientSettings();
  const client = new KMSClient({ ...settings.config, ...config });
  client.middlewareStack.add(beforeEachCall(settings), { step: "initialize" });
  return client;
}
