import type { Action, Outcome } from "../model/actions.ts";
import type { ClusterClient, StillWanted } from "../model/cluster-client.ts";
import type { Credential } from "../model/credential.ts";
import type { Answer, Read, ReadKind } from "../model/observations.ts";
import { act } from "./act.ts";
import { ApiClient, type ClientOptions } from "./api-client.ts";
import { Inventory } from "./cache/inventory.ts";
import { readersOf } from "./reads/readers.ts";

/** A link to a real cluster. Nothing is dialled, read or run until it is first used. */
export function connect(credential: Credential, options: ClientOptions): ClusterClient {
  const api = new ApiClient(credential, options);
  const inventory = new Inventory(api);
  const readers = readersOf(api, inventory);
  return {
    read: <K extends ReadKind>(read: Read<K>): Promise<Answer<K>> => readers[read.kind](read),
    act: (action: Action, expiresAt: number, stillWanted?: StillWanted): Promise<Outcome> =>
      act(api, inventory, action, expiresAt, stillWanted),
    watch: (onChange: () => void): (() => void) => inventory.watch(onChange),
    close(): void {
      inventory.close();
      api.close();
    },
  };
}
