import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import type { SandboxHome } from "./sandbox-pipeline.ts";

/** Restarts the home with some calls of its cluster clients replaced. */
export function intercept(
  home: SandboxHome,
  changesTo: (client: ClusterClient) => Partial<ClusterClient>,
): Promise<void> {
  const { connect } = home.outside;
  home.outside.connect = (credential) => {
    const client = connect(credential);
    return { ...client, ...changesTo(client) };
  };
  return home.restart();
}
