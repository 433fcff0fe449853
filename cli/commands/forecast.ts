import { UserError } from "../../shared/errors.ts";
import { type Forecast, MAX_NODE_TIME_MS } from "../../shared/model/api/forecast.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { parseDurationFlag } from "../arguments.ts";
import { type FileFlags, namesFiles } from "../input/read-resources.ts";
import { formatForecast } from "../output/forecast.ts";
import { printEach } from "../output/print.ts";
import { locateProblem } from "../run-input.ts";
import { type PipelineFlags, warnIfIdle, withSession } from "../session.ts";
import { readApplyInput } from "./apply.ts";
import { withSecretsOfAdmin } from "./diff.ts";

interface ForecastFlags extends PipelineFlags, FileFlags {
  nodeTime?: string;
  approvalTime?: string;
}

async function forecastFiles(upgrade: string | undefined, options: ForecastFlags): Promise<Forecast[]> {
  const { nodeTime, approvalTime } = options;
  const { files, input } = await readApplyInput({ ...options, localOnly: true });
  const { items, problems } = await withSession(options, "snapshot", async ({ api }) =>
    api.forecastApply({ ...(await withSecretsOfAdmin(api, input)), upgrade, nodeTime, approvalTime }),
  );
  const located = problems.map((problem) => locateProblem(files, problem));
  if (located.length > 0) throw new UserError(["apply would be refused:", ...located].join("\n"));
  return items;
}

export async function forecast(upgrade: string | undefined, options: ForecastFlags): Promise<void> {
  const { nodeTime, approvalTime, output } = options;
  const nodeMs = nodeTime === undefined ? SECOND : parseDurationFlag("--node-time", nodeTime);
  if (nodeMs < SECOND || nodeMs > MAX_NODE_TIME_MS) throw new UserError("--node-time must be from 1s to 7d.");
  if (approvalTime !== undefined) parseDurationFlag("--approval-time", approvalTime);
  if (namesFiles(options)) return printEach(await forecastFiles(upgrade, options), output, formatForecast);
  if (upgrade === undefined)
    throw new UserError("Name an Upgrade, or give files with -f. To list them: fleetroll get upgrades");
  return withSession(options, "existing", async (session) => {
    const found = await session.api.forecast({ upgrade, nodeTime, approvalTime });
    await printEach([found], output, formatForecast);
    if (found.end !== undefined && Date.parse(found.end) > Date.now()) warnIfIdle(session);
  });
}
