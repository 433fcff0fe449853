import type { VNode } from "preact";
import type { Coverage } from "../../shared/model/api/findings.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { Relative } from "../live/time.tsx";
import { Sentences } from "../parts/message.tsx";
import { formatCount } from "../parts/status.tsx";

function describeCoverage({ uncovered, omitted, unread }: Coverage): string[] {
  return [
    ...uncovered.map(({ message }) => message),
    ...(omitted > 0 ? [`And ${formatCount(omitted, "more kind")} of node.`] : []),
    ...(unread > 0 ? [`This leaves out ${formatCount(unread, "cluster")} whose nodes are not known.`] : []),
  ];
}

export function Risks({ status: { coverage, commonToFailures = [], analysedAt } }: { status: Status }): VNode | null {
  if (!coverage && commonToFailures.length === 0) return null;
  return (
    <section class="card" aria-labelledby="risks">
      <h2 id="risks">
        At risk{" "}
        {analysedAt && (
          <span class="quiet">
            As of <Relative at={analysedAt} />
          </span>
        )}
      </h2>
      <div class="columns">
        <Sentences title="What the failed clusters share" texts={commonToFailures.map(({ message }) => message)} />
        <Sentences title="What the canaries do not cover" texts={coverage ? describeCoverage(coverage) : []} />
      </div>
    </section>
  );
}
