import { dynamoClient } from "../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../shared/adapters/aws/store.ts";
import { createTable } from "../../shared/state/table.ts";
import type { State } from "../../shared/state/transaction.ts";
import { idSource } from "../../shared/state/transaction.ts";
import { systemClock } from "../../shared/time/clock.ts";
import type { LambdaHome } from "./home.ts";
import { onceMigrated } from "./migration.ts";

export function stateOn({ name, settings, telemetry, queue }: LambdaHome): State {
  const store = onceMigrated(dynamoStore(dynamoClient(), settings.FLEETROLL_TABLE), name);
  return {
    store,
    table: createTable(store),
    queue,
    clock: systemClock,
    newId: idSource(),
    onEvent: (event) => telemetry.event(event),
  };
}
