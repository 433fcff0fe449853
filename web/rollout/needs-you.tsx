import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { approve, retry, skip, skipStage } from "../commands/commands.ts";
import { CommandButton } from "../commands/confirmation.tsx";
import { formatCount, formatNumber } from "../parts/status.tsx";
import { links } from "../shell/route.ts";
import { type Cause, type Causes, countNeedsYou, type Rollout } from "./rollout.ts";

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
          {all ? "fewer" : `and ${formatNumber(more)} more`}
        </button>
      )}
    </p>
  );
}

interface ItemProps {
  phase: "Failed" | "Blocked" | "Paused";
  title: string;
  reason?: string;
  message: string | undefined;
  clusters?: string[];
  /** Its buttons. */
  children?: ComponentChildren;
}

function Item({ phase, title, reason, message, clusters, children }: ItemProps): VNode {
  return (
    <li>
      <span class={`cell ${phase}`} aria-hidden="true" />
      <div>
        <h3>
          {title} {reason && <code>{reason}</code>}
        </h3>
        <p>
          {clusters && clusters.length > 1 && message && <span class="quiet">For example: </span>}
          {message}
        </p>
        {clusters && <Names clusters={clusters} />}
      </div>
      <div class="buttons">{children}</div>
    </li>
  );
}

function CauseItem(props: Cause & Pick<ItemProps, "phase" | "children">): VNode {
  return <Item {...props} title={`${formatCount(props.clusters.length, "cluster")} ${props.phase.toLowerCase()}`} />;
}

export function NeedsYou({ rollout: { status, name }, causes }: { rollout: Rollout; causes: Causes }): VNode {
  const { approvals, unverified, failures, obstacles, waits } = causes;
  const rolloutRef = { ...status, rollout: name };
  const failedAsWhole = status.phase === "Failed" && failures.length === 0;
  if (countNeedsYou(causes) === 0 && !failedAsWhole) {
    const waiting = waits.reduce((sum, { clusters }) => sum + clusters.length, 0);
    return (
      <section class="card calm" aria-labelledby="needs-you">
        <h2 id="needs-you">Needs you</h2>
        <p class="quiet">
          No approval is open, and no cluster has failed.
          {waiting > 0 && ` ${formatCount(waiting, "cluster")} held up: see below.`}
        </p>
      </section>
    );
  }
  return (
    <section class="card urgent" aria-labelledby="needs-you">
      <h2 id="needs-you">Needs you {!status.rollout && <span class="quiet">Left by rollout {name}</span>}</h2>
      <ul class="causes">
        {approvals.map((stage) => (
          <Item
            key={stage.name}
            phase="Paused"
            title={`Stage ${stage.name} waits for approval`}
            message={stage.message}
          >
            <CommandButton command={approve(status, stage)} primary />
          </Item>
        ))}
        {unverified.map(({ name, reason, message }) => (
          <Item
            key={name}
            phase="Blocked"
            title={`Stage ${name} holds the next one back`}
            reason={reason}
            message={message}
          >
            <CommandButton command={skipStage(status, name)} />
          </Item>
        ))}
        {failedAsWhole && (
          <Item phase="Failed" title="The rollout failed" reason={status.reason} message={status.message} />
        )}
        {failures.map((cause) => {
          const selection = { failedWith: cause.reason, clusters: cause.clusters };
          return (
            <CauseItem key={cause.reason} {...cause} phase="Failed">
              {cause.reason && (
                <>
                  <CommandButton command={retry(rolloutRef, selection)} />
                  {!SELECTS_NOTHING.includes(cause.reason) && <CommandButton command={skip(rolloutRef, selection)} />}
                </>
              )}
            </CauseItem>
          );
        })}
        {obstacles.map((cause) => (
          <CauseItem key={`blocked ${cause.reason}`} {...cause} phase="Blocked" />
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
          <CauseItem key={cause.reason} {...cause} phase="Blocked" />
        ))}
      </ul>
    </section>
  );
}

export function OnHold({ cause }: { cause: Cause }): VNode {
  return (
    <section class="card" aria-labelledby="on-hold">
      <h2 id="on-hold">
        On hold <span class="quiet">The rollout goes on without these, and they catch up afterwards.</span>
      </h2>
      <ul class="causes">
        <Item {...cause} phase="Paused" title={`${formatCount(cause.clusters.length, "cluster")} on hold`} />
      </ul>
    </section>
  );
}
