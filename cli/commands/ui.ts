import { untilSignal } from "../../runtime/process.ts";
import { EXIT } from "../exit.ts";
import { loopbackEndpoint, startLocalDashboard } from "../local-dashboard.ts";
import { type Whereabouts, warnIfIdle, withSession } from "../session.ts";

export function ui(options: Whereabouts & { listen: string }): Promise<number> {
  const endpoint = loopbackEndpoint(options.listen);
  return withSession(options, "existing", async (session) => {
    const stopping = untilSignal();
    warnIfIdle(session);
    const front = await startLocalDashboard(session, endpoint);
    await stopping;
    front.close();
    return EXIT.done;
  });
}
