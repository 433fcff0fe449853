import * as z from "zod";
import { type DeliveredCall, MAX_CALLS } from "../../shared/model/agent/protocol.ts";
import type { AgentCall } from "../../shared/model/records/agent.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { preconditionHolds } from "../../shared/state/clusters.ts";
import { CALL } from "../../shared/state/record-types.ts";
import { Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { type Desk, signalsOf } from "./desk.ts";

/** The longest that an action may be on its way after the last look for a pause. */
const FLIGHT_MS = 5 * SECOND;

const asksSchema = z.array(z.unknown());

async function stillHolds(
  { table, clock }: Desk,
  cluster: ClusterRecord,
  { expiresAt, basis }: AgentCall,
): Promise<boolean> {
  if (expiresAt !== undefined && clock.now() >= expiresAt) return false;
  if (!basis) return true;
  return preconditionHolds(table, cluster, basis);
}

/** Of two agents, the one whose write holds gets the call. It is never handed over again. */
async function take(desk: Desk, cluster: ClusterRecord, call: AgentCall, withinMs: number): Promise<DeliveredCall[]> {
  const { id, asks = "[]", sealed } = call;
  const holds = await stillHolds(desk, cluster, call);
  const json = sealed && holds ? await desk.vault.open(asks, { kind: "call", name: cluster.name }) : asks;
  const transaction = new Transaction(desk);
  transaction.put(CALL, { ...call, state: holds ? "taken" : "overtaken", asks: undefined }, call);
  if (!(await transaction.commit())) return [];
  if (holds) return [{ id, asks: asksSchema.parse(JSON.parse(json)), withinMs }];
  signalsOf(desk).notify(`call ${id}`);
  return [];
}

export function openAmong(calls: AgentCall[], now: number): AgentCall[] {
  return calls.filter(({ state, until }) => state === "open" && now < until).slice(0, MAX_CALLS);
}

/** `admitted` reads the cluster anew, since its token may have been revoked while the request was held. */
export async function handOver(
  desk: Desk,
  open: AgentCall[],
  admitted: () => Promise<ClusterRecord>,
  arrivedAt: number,
): Promise<DeliveredCall[]> {
  const landBy = desk.clock.now() + FLIGHT_MS;
  const cluster = await admitted();
  const taking = open.map((call) => take(desk, cluster, call, Math.min(call.expiresAt ?? landBy, landBy) - arrivedAt));
  return (await Promise.all(taking)).flat();
}
