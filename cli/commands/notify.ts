import { EXIT } from "../exit.ts";
import { printResult } from "../output/print.ts";
import { type PipelineFlags, withSession } from "../session.ts";

export function testNotifications(upgrade: string, options: PipelineFlags & { reason?: string }): Promise<number> {
  return withSession(options, "existing", async ({ api }) => {
    const reply = await api.testNotifications({ upgrade, reason: options.reason });
    const lines = reply.items.map(({ receiver, problem }) =>
      problem === undefined ? `Sent to ${receiver}.` : `Could not send to ${receiver}: ${problem}.`,
    );
    await printResult(options, reply, [...lines, reply.message]);
    return reply.items.every(({ delivered }) => delivered) ? EXIT.done : EXIT.failed;
  });
}
