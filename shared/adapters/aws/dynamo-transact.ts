import { randomUUID } from "node:crypto";
import {
  DeleteItemCommand,
  type DynamoDBClient,
  DynamoDBServiceException,
  TransactionCanceledException,
  type TransactWriteItem,
  TransactWriteItemsCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import type { Write } from "../store.ts";
import { checkWrites } from "../store-limits.ts";
import { backoff } from "./backoff.ts";
import { actionOf, matters, plainActionOf } from "./dynamo-actions.ts";
import type { DynamoTable } from "./dynamo-rows.ts";
import { awsFault, explainAwsFault, faultName, isThrottling, unusable } from "./faults.ts";

/** Every cluster of a rollout checks the same few records and adds to the same counters, so conflicts are common. */
const MAX_ATTEMPTS = 12;
/** Inside the SDK's retries, so that it sees each attempt. */
const EACH_ATTEMPT = { step: "finalizeRequest", priority: "low" } as const;

interface Call {
  /** DynamoDB applies a transaction once for each token. */
  token: string;
  /** An attempt ended without a refusal, so it may have landed. */
  inDoubt: boolean;
}

function notingDoubt(call: Call) {
  return <Args, Result>(next: (args: Args) => Promise<Result>) =>
    (args: Args): Promise<Result> =>
      next(args).catch((error: unknown) => {
        const status = error instanceof DynamoDBServiceException ? error.$metadata.httpStatusCode : undefined;
        if (status === undefined || status >= 500) call.inDoubt = true;
        throw error;
      });
}

function sendPlain(client: DynamoDBClient, { Update, Delete }: TransactWriteItem, call: Call): Promise<unknown> {
  if (Delete) return client.send(new DeleteItemCommand(Delete));
  if (!Update) throw new Error("A plain write is an update or a delete.");
  const command = new UpdateItemCommand(Update);
  command.middlewareStack.add(notingDoubt(call), EACH_ATTEMPT);
  return client.send(command);
}

function sendTransaction(client: DynamoDBClient, actions: TransactWriteItem[], call: Call): Promise<unknown> {
  const command = new TransactWriteItemsCommand({ TransactItems: actions, ClientRequestToken: call.token });
  command.middlewareStack.add(notingDoubt(call), EACH_ATTEMPT);
  return client.send(command);
}

/** Why DynamoDB turned the write down, in the words of a cancelled transaction. Undefined for any other fault. */
function refusalOf(error: unknown): string | undefined {
  if (!(error instanceof TransactionCanceledException)) {
    return /^(ConditionalCheckFailed|TransactionConflict)Exception$/.exec(faultName(error))?.[1];
  }
  const codes = (error.CancellationReasons ?? []).flatMap(({ Code = "None" }) => (Code === "None" ? [] : Code));
  return codes.find((code) => code === "ConditionalCheckFailed") ?? codes.find((code) => !passes(code)) ?? codes[0];
}

function passes(refusal: string): boolean {
  return refusal === "TransactionConflict" || isThrottling(refusal);
}

export async function transact(table: DynamoTable, all: Write[]): Promise<boolean> {
  checkWrites(all);
  const writes = all.filter(matters);
  const [first] = writes;
  if (!first) return true;
  const plain = writes.length === 1 ? plainActionOf(table.name, first) : undefined;
  const actions = plain ? [] : writes.map((write) => actionOf(table.name, write));
  const call = { token: randomUUID(), inDoubt: false };
  const pause = backoff(MAX_ATTEMPTS);

  for (;;) {
    try {
      await (plain ? sendPlain(table.client, plain, call) : sendTransaction(table.client, actions, call));
      return true;
    } catch (error) {
      const refusal = refusalOf(error);
      if (refusal === undefined) throw explainAwsFault(error, table);
      if (refusal === "ConditionalCheckFailed") {
        // The other writer may have come after a first attempt that landed, and false would promise that none did.
        if (!plain || !call.inDoubt) return false;
        throw unusable(table, "a reply was lost, so a change may or may not have been made. Look, and try again.");
      }
      if (!passes(refusal) || !(await pause())) throw awsFault(refusal, table);
      // A cancelled transaction is over, and the next is a new one, unless an earlier attempt could still land.
      if (!call.inDoubt) call.token = randomUUID();
    }
  }
}
