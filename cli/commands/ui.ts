import { loopbackEndpoint, openFront } from "../../runtime/embedded/serve/front.ts";
import { untilSignal } from "../../runtime/embedded/serve/signal.ts";
import { EXIT } from "../exit-codes.ts";
import { type Whereabouts, warnIfIdle, withSession } from "../session.ts";

export function ui(options: Whereabouts & { listen: string }): Promise<number> {
  const endpoint = loopbackEndpoint(options.listen);
  return withSession(options, "existing", async (session) => {
    const stopping = untilSignal();
    warnIfIdle(session);
    const front = await openFront(session, endpoint);
    await stopping;
    front.close();
    return EXIT.done;
  });
}
