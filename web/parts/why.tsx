import type { VNode } from "preact";
import type { Explained } from "../../shared/model/api/views.ts";
import { Relative } from "./times.tsx";

export function Condition({ reason, message, since, nextCheckAt }: Explained): VNode | null {
  if (!reason) return null;
  return (
    <p class="why">
      <code>{reason}</code> {message}{" "}
      <span class="quiet">
        {since && (
          <>
            Began <Relative at={since} />.{" "}
          </>
        )}
        {nextCheckAt && (
          <>
            Next check <Relative at={nextCheckAt} />.
          </>
        )}
      </span>
    </p>
  );
}

export function Warnings({ warnings }: { warnings: string[] }): VNode {
  return (
    <>
      {[...new Set(warnings)].map((warning) => (
        <p key={warning} class="notice Blocked">
          {warning}
        </p>
      ))}
    </>
  );
}
