import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { OrderButton } from "../orders/order-button.tsx";
import { approve, retry, skip, skipStage } from "../orders/orders.ts";
import { counted, grouped } from "../parts/numbers.ts";
import { totalOf } from "../parts/phase.tsx";
import { links } from "../shell/route.ts";
import { type Cause, type Causes, callsIn } from "./causes.ts";
import type { Rollout } from "./read-rollout.ts";

const NAMES_AT_FIRST = 5;
/** These fail the rollout as a whole, and leave nothing to skip. */
const SELECTS_NOTHING = ["NoNodesSelected", "NodeExcluded"];

function Names({ clusters }: { clusters: string[] }): VNode {
  const [all, setAll] = useState(false);
  const more = clusters.length - NAMES_AT_FIRST;
  return (
    <p class="names">
      {clusters.slice(0, all ? undefined : NAMES_AT_FIRST).map((name) => (
        <a key={name} href={links.cluster(name)}>
          {name}
        </a>
      ))}
      {more > 0 && (
        <button type="button" class="link" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "fewer" : `and ${grouped(more)} more`}
        </button>
      )}
    </p>
  );
}

function CauseLine({
  cause,
  phase,
  children,
}: {
  cause: Cause;
  phase: "Failed" | "Blocked";
  children?: ComponentChildren;
}): VNode {
  const { reason, message, clusters } = cause;
  return (
    <li>
      <span class={`cell ${phase}`} aria-hidden="true" />
      <div>
        <h3>
          {counted(clusters.length, "cluster")} {phase === "Failed" ? "failed" : "blocked"} <code>{reason}</code>
        </h3>
        <p>
          {clusters.length > 1 && message && <span class="quiet">For example: </span>}
          {message}
        </p>
        <Names clusters={clusters} />
      </div>
      <div class="buttons">{children}</div>
    </li>
  );
}

export function NeedsYou({ rollout: { status, name }, causes }: { rollout: Rollout; causes: Causes }): VNode {
  const { approvals, unverified, failures, obstacles, waits } = causes;
  const addressee = { ...status, rollout: name };
  const failedAsWhole = status.phase === "Failed" && failures.length === 0;
  if (callsIn(causes) === 0 && !failedAsWhole) {
    const held = waits.reduce((sum, { clusters }) => sum + clusters.length, 0);
    return (
      <section class="card calm" aria-labelledby="needs-you">
        <h2 id="needs-you">Needs you</h2>
        <p class="quiet">
          No approval is open, and no cluster has failed.
          {held > 0 && ` ${counted(held, "cluster")} held up: see below.`}
        </p>
      </section>
    );
  }
  return (
    <section class="card urgent" aria-labelledby="needs-you">
      <h2 id="needs-you">Needs you {!status.rollout && <span class="quiet">Left by rollout {name}</span>}</h2>
      <ul class="causes">
        {approvals.map(({ name, message, counts }) => (
          <li key={name}>
            <span class="cell Paused" aria-hidden="true" />
            <div>
              <h3>Stage {name} waits for approval</h3>
              <p>{message}</p>
            </div>
            <div class="buttons">
              <OrderButton order={approve(status, name, totalOf(counts))} primary />
            </div>
          </li>
        ))}
        {unverified.map(({ name, reason, message }) => (
          <li key={name}>
            <span class="cell Blocked" aria-hidden="true" />
            <div>
              <h3>
                Stage {name} holds the next one back <code>{reason}</code>
              </h3>
              <p>{message}</p>
            </div>
            <div class="buttons">
              <OrderButton order={skipStage(status, name)} />
            </div>
          </li>
        ))}
        {failedAsWhole && (
          <li>
            <span class="cell Failed" aria-hidden="true" />
            <div>
              <h3>
                The rollout failed <code>{status.reason}</code>
              </h3>
              <p>{status.message}</p>
            </div>
          </li>
        )}
        {failures.map((cause) => {
          const aim = { failedWith: cause.reason, clusters: cause.clusters };
          return (
            <CauseLine key={cause.reason} cause={cause} phase="Failed">
              {cause.reason && (
                <>
                  <OrderButton order={retry(addressee, aim)} />
                  {!SELECTS_NOTHING.includes(cause.reason) && <OrderButton order={skip(addressee, aim)} />}
                </>
              )}
            </CauseLine>
          );
        })}
        {obstacles.map((cause) => (
          <CauseLine key={`blocked ${cause.reason}`} cause={cause} phase="Blocked" />
        ))}
      </ul>
    </section>
  );
}

export function HeldUp({ causes }: { causes: Cause[] }): VNode | null {
  if (causes.length === 0) return null;
  return (
    <section class="card" aria-labelledby="held-up">
      <h2 id="held-up">
        Held up <span class="quiet">These go on by themselves once the cause is gone.</span>
      </h2>
      <ul class="causes">
        {causes.map((cause) => (
          <CauseLine key={cause.reason} cause={cause} phase="Blocked" />
        ))}
      </ul>
    </section>
  );
}
