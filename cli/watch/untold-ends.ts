import { setTimeout as sleep } from "node:timers/promises";
import type { Home } from "../../runtime/embedded/home/home.ts";
import { hookTimeoutMs } from "../../shared/engine/hooks.ts";
import type { Hook } from "../../shared/model/hook.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import { keys } from "../../shared/state/keys.ts";
import { UPGRADE } from "../../shared/state/record-types.ts";
import { createTable } from "../../shared/state/table.ts";
import { say, warn } from "../output/print.ts";

const POLL_MS = 100;

/** The clusters whose hooks have yet to hear of their end. Once this process exits, nothing may be left to tell them. */
export class UntoldEnds {
  readonly #records = new Map<string, ClusterRollout>();

  note(record: ClusterRollout): void {
    const key = `${record.upgrade} ${record.cluster}`;
    if (record.maintenance?.end?.untold.length) this.#records.set(key, record);
    else this.#records.delete(key);
  }

  /** While the handlers go on trying, for as long as each hook's timeout. */
  async wait({ store }: Home): Promise<void> {
    const table = createTable(store);
    let said = false;
    for (const [key, { upgrade }] of [...this.#records]) {
      const hooks = (await table.get(UPGRADE, keys.upgrade(upgrade)))?.resource.spec.hooks ?? [];
      const isTried = (hook: Hook): boolean => {
        const end = this.#records.get(key)?.maintenance?.end;
        return end?.untold.some(({ name }) => name === hook.name && Date.now() < end.at + hookTimeoutMs(hook)) ?? false;
      };
      while (hooks.some(isTried)) {
        if (!said) say("Waiting for the afterCluster hooks to accept the outcome.");
        said = true;
        await sleep(POLL_MS);
      }
    }
  }

  warn(): void {
    for (const { upgrade, cluster, maintenance } of this.#records.values()) {
      for (const { name, problem = "it has not answered" } of maintenance?.end?.untold ?? []) {
        warn(
          `The hook ${name} of Upgrade ${upgrade} has not been told how cluster ${cluster} ended: ${problem}. To go on trying, start fleetroll serve.`,
        );
      }
    }
    this.#records.clear();
  }
}
