import { type Status, statusSchema } from "../../../shared/model/api/views.ts";
import { type Report, reportOf } from "../../functions/step-cluster/report.ts";
import type { Cli } from "../../support/cli.ts";
import type { ControlPlane } from "../../support/control-plane.ts";
import { upgrade } from "../../support/documents.ts";
import { eventually, useCli } from "../../support/fixtures.ts";

export interface BuiltRun {
  cli: Cli;
  /** Waits until `fleetroll status`, from another process, gives a report that passes. */
  shows(check: (report: Report) => unknown): Promise<Report>;
  ended(): Promise<Report & { code: number | null; stderr: string }>;
}

function parse(stdout: string): Status {
  return statusSchema.parse(JSON.parse(stdout));
}

/** Starts `fleetroll run` on these Plans, under an Upgrade named `up`. */
export function startRun(cluster: ControlPlane, plans: object[], spec: object = {}): BuiltRun {
  const cli = useCli();
  const names = plans.map((plan) => (plan as { metadata: { name: string } }).metadata.name);
  const file = cli.write("plans.yaml", ...plans, upgrade("up", names, spec));
  const command = cli.spawn(["run", "-f", file, "--kubeconfig", cluster.kubeconfig, "-o", "json"]);
  return {
    cli,
    shows: (check) =>
      eventually(async () => {
        const report = reportOf(parse((await cli.run(["status", "up", "-o", "json"])).stdout));
        if (check(report) === false) throw new Error(`Not so far: ${check}\n${JSON.stringify(report.status)}`);
        return report;
      }),
    async ended() {
      const { code, stdout, stderr } = await command.ended;
      return { code, stderr, ...reportOf(parse(stdout)) };
    },
  };
}
