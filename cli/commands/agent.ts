import { Agent } from "../../runtime/agent/agent.ts";
import { type AgentConfig, inClusterLogin, kubeconfigLogin, readAgentConfig } from "../../runtime/agent/config.ts";
import { createPipelineClient, type PipelineClient } from "../../runtime/agent/pipeline-client.ts";
import { steadyClock } from "../../runtime/agent/steady-clock.ts";
import { keepHeapSmall, log, untilSignal } from "../../runtime/process.ts";
import { systemSignals } from "../../shared/agent/signals.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import { connect } from "../../shared/kube/connect.ts";
import { VERSION } from "../../shared/product.ts";
import { EXIT } from "../exit.ts";
import { savedLogin } from "../kubeconfig/share-login.ts";

function openPipelineClient(address: AgentConfig): PipelineClient {
  try {
    return createPipelineClient(address);
  } catch (error) {
    throw error instanceof ClusterError ? new UserError(error.message) : error;
  }
}

export async function agent(options: { server?: string; cluster: string; kubeconfig?: string }): Promise<number> {
  const address = readAgentConfig(options, process.env);
  const { credential, env } =
    options.kubeconfig === undefined
      ? inClusterLogin(process.env)
      : await kubeconfigLogin(options.kubeconfig, process.env);
  keepHeapSmall();
  const [stopping, clock, pipelineClient] = [untilSignal(), steadyClock(), openPipelineClient(address)];
  const client = { clock, env, savedLogin };
  const [cluster, watched] = [connect(credential, client), connect(credential, client)];
  const running = new Agent({
    cluster,
    watched,
    poll: pipelineClient.poll,
    clock,
    signals: systemSignals,
    random: Math.random,
    log,
  });
  log("info", `The agent of cluster ${address.cluster} calls ${address.server.origin}`, { version: VERSION });
  try {
    log("info", "Stopping", { signal: await Promise.race([stopping, running.run()]) });
    return EXIT.done;
  } finally {
    running.stop();
    for (const each of [pipelineClient, cluster, watched]) each.close();
  }
}
