import { dynamoClient } from "../../shared/aws/clients.ts";
import { systemClock } from "../../shared/model/clock.ts";
import type { State } from "../../shared/state/batch.ts";
import { idSource } from "../../shared/state/ids.ts";
import { createTable } from "../../shared/state/table.ts";
import { dynamoStore } from "../../shared/store/dynamo-store.ts";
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
