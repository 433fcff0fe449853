import type { SandboxCluster } from "../../sandbox/cluster.ts";
import { type Clock, isoTime } from "../../shared/time/clock.ts";

export interface TraceLine {
  text: string;
  /** Left out of a failure's short trace. */
  detail: boolean;
}

/** What happened in one seed, merged with the clusters' own histories. */
export class Trace {
  readonly #lines: TraceLine[] = [];
  readonly #clock: Clock;
  readonly #told: Map<SandboxCluster, number>;

  constructor(clock: Clock, clusters: SandboxCluster[]) {
    this.#clock = clock;
    this.#told = new Map(clusters.map((cluster) => [cluster, 0]));
  }

  note(text: string, detail = false): void {
    this.#catchUp();
    this.#add(this.#clock.now(), text, detail);
  }

  detail(text: string): void {
    this.note(text, true);
  }

  lines(): TraceLine[] {
    this.#catchUp();
    return this.#lines;
  }

  #catchUp(): void {
    const entries = [...this.#told].flatMap(([cluster, seen]) => {
      this.#told.set(cluster, cluster.history.length);
      return cluster.history.slice(seen).map((entry) => ({ cluster: cluster.name, ...entry }));
    });
    for (const { at, cluster, node, type, ...rest } of entries.sort((a, b) => a.at - b.at)) {
      const facts = Object.entries(rest).filter(([key]) => key !== "manifest" && key !== "plan");
      this.#add(at, `${cluster}/${node} ${type} ${facts.map((fact) => fact.join("=")).join(" ")}`.trim(), false);
    }
  }

  #add(at: number, text: string, detail: boolean): void {
    this.#lines.push({ text: `${isoTime(at).slice(11, 23)} ${text}`, detail });
  }
}
