import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import { type CallerItem, callerSchema } from "../../shared/model/api/replies.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { call } from "../api/call.ts";
import { sessionToken } from "../api/session-token.ts";
import { ClusterView } from "../cluster/cluster-view.tsx";
import { FleetView } from "../fleet/fleet-view.tsx";
import { useShared } from "../live/shared-value.ts";
import { OrderDesk } from "../orders/order-desk.tsx";
import { Absent } from "../parts/absent.tsx";
import { Upgrades } from "../rollout/upgrades.tsx";
import { Caller } from "./caller.ts";
import { StaleBanner } from "./freshness.tsx";
import { Header } from "./header.tsx";
import { type Route, route } from "./route.ts";
import { SignIn } from "./sign-in.tsx";

function viewOf(at: Route): VNode {
  switch (at.view) {
    case "rollout":
      return <Upgrades name={at.upgrade} />;
    case "fleet":
      return <FleetView query={at.query} />;
    case "cluster":
      return <ClusterView name={at.cluster} />;
    case "sign-in":
    case "unknown":
      return <Absent problem="There is no such page." />;
  }
}

/** Asks until it is answered. */
function useWhoAmI(): { caller?: CallerItem; problem?: string } {
  const [state, setState] = useState<{ caller?: CallerItem; problem?: string }>({});
  useEffect(() => {
    if (state.caller) return undefined;
    const ask = (): Promise<void> =>
      call("whoAmI", {}, callerSchema).then(
        (caller) => setState({ caller }),
        (error) => setState({ problem: messageOf(error) }),
      );
    const timer = setTimeout(ask, state.problem ? 3 * SECOND : 0);
    return () => clearTimeout(timer);
  }, [state]);
  return state;
}

function SignedIn({ at }: { at: Route }): VNode {
  const { caller, problem } = useWhoAmI();
  const main = useRef<HTMLElement>(null);
  // As after following a link to another document.
  useEffect(() => {
    const arrive = (): void => {
      scrollTo(0, 0);
      main.current?.focus({ preventScroll: true });
    };
    addEventListener("hashchange", arrive);
    return () => removeEventListener("hashchange", arrive);
  }, []);
  if (!caller) {
    return (
      <main>
        <Absent problem={problem} />
      </main>
    );
  }
  return (
    <Caller.Provider value={caller}>
      <Header view={at.view} />
      <main ref={main} tabIndex={-1}>
        <StaleBanner />
        {viewOf(at)}
        <OrderDesk />
      </main>
    </Caller.Provider>
  );
}

export function App(): VNode {
  const [at, token] = [useShared(route), useShared(sessionToken)];
  if (token === undefined || at.view === "sign-in")
    return <SignIn code={at.view === "sign-in" ? at.code : undefined} />;
  return <SignedIn key={token} at={at} />;
}
