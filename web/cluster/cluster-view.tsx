import type { VNode } from "preact";
import { useCallback } from "preact/hooks";
import { type Account, explanationSchema } from "../../shared/model/api/views.ts";
import { CallError, call } from "../api/call.ts";
import { type Cluster, readCluster } from "../api/reads.ts";
import { usePoll } from "../live/poll.ts";
import { OrderButton } from "../orders/order-button.tsx";
import { retry, skip } from "../orders/orders.ts";
import { Absent } from "../parts/absent.tsx";
import { Health, Labels, LastSeen } from "../parts/cluster-facts.tsx";
import { Badge } from "../parts/phase.tsx";
import { useTitle } from "../parts/title.ts";
import { Condition, Warnings } from "../parts/why.tsx";
import { links } from "../shell/route.ts";
import { Preflight, Window } from "./gates.tsx";
import { Timeline } from "./timeline.tsx";

/** A deleted cluster is explained until its last node has finished, but is no longer listed. */
function unlessDeleted(error: unknown): undefined {
  if (error instanceof CallError && error.status === 404) return undefined;
  throw error;
}

function Facts({ cluster }: { cluster: Cluster }): VNode {
  const { distribution, version, nodes, server, agent } = cluster.status;
  return (
    <dl class="card facts">
      <div>
        <dt>State</dt>
        <dd>
          <Health cluster={cluster} />
        </dd>
      </div>
      <div>
        <dt>Kubernetes</dt>
        <dd>
          {version ?? "unknown"} <span class="quiet">{distribution}</span>
        </dd>
      </div>
      <div>
        <dt>Nodes</dt>
        <dd>{nodes ?? "unknown"}</dd>
      </div>
      <div>
        <dt>Last seen</dt>
        <dd>
          <LastSeen cluster={cluster} />
        </dd>
      </div>
      <div>
        <dt>API server</dt>
        <dd>{agent ? "Through its agent" : server}</dd>
      </div>
    </dl>
  );
}

function UnderUpgrade({ account, cluster }: { account: Account; cluster: string }): VNode {
  const { upgrade, rollout, stage, phase, reason } = account;
  const skipped = reason === "SkippedByUser";
  return (
    <section class="card account" aria-label={`Upgrade ${upgrade}`}>
      <div class="spread">
        <h2>
          <a href={links.upgrade(upgrade)}>{upgrade}</a> <Badge phase={phase} />{" "}
          <span class="quiet">
            {[rollout && `Rollout ${rollout}`, stage && `stage ${stage}`].filter(Boolean).join(", ")}
          </span>
        </h2>
        <div class="buttons">
          {rollout && (phase === "Failed" || skipped) && <OrderButton order={retry(account, { cluster })} primary />}
          {rollout && phase !== "Succeeded" && phase !== "Skipped" && (
            <OrderButton order={skip(account, { cluster })} />
          )}
        </div>
      </div>
      <Condition {...account} />
      <Warnings warnings={account.warnings} />
      {account.nodes.length > 0 && <Timeline account={account} cluster={cluster} />}
      {account.window && (
        <div class="gates">
          <Preflight preflight={account.preflight} />
          <Window window={account.window} notes={account.notes} />
        </div>
      )}
    </section>
  );
}

export function ClusterView({ name }: { name: string }): VNode {
  const { data, problem } = usePoll(
    useCallback(
      () =>
        Promise.all([call("explain", { cluster: name }, explanationSchema), readCluster(name).catch(unlessDeleted)]),
      [name],
    ),
  );
  useTitle(name);
  if (!data) return <Absent problem={problem} />;
  const [explanation, cluster] = data;
  return (
    <>
      <div class="heading">
        <h1>{name}</h1>
        {cluster && <Labels cluster={cluster} />}
      </div>
      <Warnings warnings={explanation.warnings} />
      {cluster && <Facts cluster={cluster} />}
      {explanation.upgrades.length === 0 && <p class="card">{explanation.message}</p>}
      {explanation.upgrades.map((account) => (
        <UnderUpgrade key={account.upgrade} account={account} cluster={name} />
      ))}
    </>
  );
}
