import { MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES, MAX_WRITES } from "../../shared/adapters/store.ts";
import { UserError } from "../../shared/errors.ts";
import { putClusterRollout } from "../../shared/state/cluster-rollouts.ts";
import { RESTORING, type Restoring } from "../../shared/state/restoring.ts";
import { type State, Transaction } from "../../shared/state/transaction.ts";
import { type Carried, KINDS, type KindName } from "./records.ts";

/** Leaves room for one more record, or a member with all that follows from it, and for the condition. */
const FULL_WRITES = MAX_WRITES - 7;
const FULL_BYTES = MAX_TRANSACTION_BYTES - 2 * MAX_ITEM_BYTES;

function overwrite<Name extends KindName>(transaction: Transaction, { kind, record }: Carried<Name>): void {
  transaction.overwrite(KINDS[kind], record);
}

/** Writes a restore's records in full transactions. Each holds only while no later restore has taken over. */
export class Filler {
  readonly state: State;
  #marker: Restoring;
  #bytes = 0;
  /** Open for further writes. */
  transaction: Transaction;

  constructor(state: State, marker: Restoring) {
    this.state = state;
    this.#marker = marker;
    this.transaction = new Transaction(state);
  }

  /** A member must not be there yet, since it is counted as it is written. */
  async add(carried: Carried): Promise<void> {
    if (carried.kind === "member") putClusterRollout(this.transaction, carried.record, undefined);
    else overwrite(this.transaction, carried);
    this.#bytes += Buffer.byteLength(JSON.stringify(carried));
    if (this.transaction.size >= FULL_WRITES || this.#bytes >= FULL_BYTES) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.transaction.size === 0) return;
    this.transaction.requireUnchanged(RESTORING, this.#marker);
    if (!(await this.transaction.commit()))
      throw new UserError("Another restore into this pipeline has taken over. Let that one finish.", "conflict");
    this.transaction = new Transaction(this.state);
    this.#bytes = 0;
  }

  async markCopied(): Promise<void> {
    const copied = { ...this.#marker, copied: true };
    this.transaction.put(RESTORING, copied, this.#marker);
    await this.flush();
    this.#marker = copied;
  }

  async finish(): Promise<void> {
    this.transaction.remove(RESTORING, this.#marker);
    await this.flush();
  }
}
