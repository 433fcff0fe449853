import type { Item } from "../../../shared/adapters/store.ts";
import type { Action } from "../../../shared/model/actions.ts";
import type { Sender } from "../faulty-link.ts";
import type { World } from "../world.ts";

/** What one home has asked of its agents, and since when it has stored each pause. No agent is told any of it. */
export class CallLog {
  /** By every id that a handler made while it had a link, which takes in those of its calls. */
  readonly senders = new Map<string, Sender>();
  /** Each is called when a cordon, an eviction or a Job begins to wait for an agent. */
  readonly onHazard: ((cluster: string, upgrade: string) => void)[] = [];
  readonly #world: World;
  readonly #expiries = new Map<string, number>();
  readonly #pausedAt = new Map<string, number>();
  readonly #handed = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  sawWrite({ value }: Item): void {
    const { id, state, cluster, expiresAt, basis, resource, generation, pause, pauseAll, ...rest } = Object(value);
    if (resource && generation !== undefined) this.#notePause(`upgrade ${resource.metadata.name}`, pause ?? pauseAll);
    if (rest.importedAt !== undefined) this.#notePause(`cluster ${rest.name}`, rest.spec.paused);
    if (state !== "open") return;
    this.#expiries.set(id, expiresAt);
    if (basis) for (const listener of this.onHazard) listener(cluster, basis.upgrade);
  }

  handedOver(cluster: string, call: string): void {
    const message = `The call ${call} for ${cluster} was handed over twice.`;
    if (this.#handed.has(call)) this.#world.violations.push({ promise: "Once", message });
    this.#handed.add(call);
  }

  /** An agent sends one of that call's actions now. */
  sent(cluster: string, call: string, action: Action): Sender {
    const { timeline, clockSkewMs, violations } = this.#world;
    const sender = this.senders.get(call);
    const lateMs = timeline.now() - this.#expiries.get(call);
    if (lateMs > clockSkewMs) {
      const message = `The agent of ${cluster} sent ${action.kind} ${lateMs} ms after it had expired.`;
      violations.push({ promise: "Calendar", message });
    }
    const pauses = [`upgrade ${sender.upgrade}`, `cluster ${cluster}`].flatMap((key) => this.#pausedAt.get(key) ?? []);
    return { ...sender, pausedForMs: timeline.now() - Math.min(timeline.now(), ...pauses) };
  }

  #notePause(key: string, paused: unknown): void {
    if (!paused) this.#pausedAt.delete(key);
    else if (!this.#pausedAt.has(key)) this.#pausedAt.set(key, this.#world.timeline.now());
  }
}
