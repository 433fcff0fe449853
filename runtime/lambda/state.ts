import type { Context as Invocation } from "aws-lambda";
import { dynamoClient, kmsClient } from "../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../shared/adapters/aws/store.ts";
import { kmsVault } from "../../shared/adapters/aws/vault.ts";
import type { Store } from "../../shared/adapters/store.ts";
import { UserError } from "../../shared/errors.ts";
import type { VaultContext } from "../../shared/handler-context.ts";
import { RESOURCE_PARTITIONS } from "../../shared/state/migration/lock-out.ts";
import { migrate, needsMigration } from "../../shared/state/migration/migrate.ts";
import { createState, type State } from "../../shared/state/transaction.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { ACCESS } from "./access.ts";
import type { LambdaEnvironment } from "./environment.ts";
import type { FunctionName } from "./names.ts";

export class NotMigrated extends UserError {
  constructor() {
    super(
      "The table has the format of an older fleetroll, and is being migrated. Try again in a few minutes. If this lasts, see the log of the function api-admin.",
      "unavailable",
    );
  }
}

/** A store that refuses every call until the table has this version's format. After that it checks no more. */
export function onceMigrated(store: Store, name: FunctionName): Store {
  const readable = RESOURCE_PARTITIONS.filter((partition) => ACCESS[name].reads.includes(partition));
  let checked: Promise<Store> | undefined;
  async function check(): Promise<Store> {
    try {
      if (await needsMigration(store, readable)) throw new NotMigrated();
      return store;
    } catch (error) {
      checked = undefined;
      throw error;
    }
  }
  function ready(): Promise<Store> {
    checked ??= check();
    return checked;
  }
  return {
    get: async (key) => (await ready()).get(key),
    query: async (query) => (await ready()).query(query),
    transact: async (writes) => (await ready()).transact(writes),
    due: async (now, limit, after) => (await ready()).due(now, limit, after),
    counters: async (key) => (await ready()).counters(key),
  };
}

/** Run by the stack's timer in `api-admin`, the only function that may write and encrypt all that a migration does. */
export function migrationFunction(environment: LambdaEnvironment): (invocation: Invocation) => Promise<void> {
  const { settings, telemetry } = environment;
  let migrated = false;
  return async (invocation) => {
    if (migrated) return;
    telemetry.begin(invocation);
    const store = dynamoStore(dynamoClient(), settings.FLEETROLL_TABLE);
    migrated = !(await needsMigration(store));
    if (migrated) return;
    telemetry.logger.info("Migrating the table to this version's format");
    const vault = kmsVault(kmsClient(), settings.FLEETROLL_KEY, systemClock);
    await migrate({ store, vault, clock: systemClock }, systemClock.now() + invocation.getRemainingTimeInMillis());
  };
}

export function lambdaState({ name, settings, telemetry, queue }: LambdaEnvironment): State {
  const store = onceMigrated(dynamoStore(dynamoClient(), settings.FLEETROLL_TABLE), name);
  return { ...createState(store, queue, systemClock), onEvent: (event) => telemetry.event(event) };
}

export function vaultContext(environment: LambdaEnvironment): VaultContext {
  return { ...lambdaState(environment), vault: kmsVault(kmsClient(), environment.settings.FLEETROLL_KEY, systemClock) };
}
