import { Agent } from "../../runtime/agent/agent.ts";
import { type AgentConfig, type ClusterLogin, inClusterLogin, readAgentConfig } from "../../runtime/agent/config.ts";
import { createPipelineClient, type PipelineClient } from "../../runtime/agent/pipeline-client.ts";
import { steadyClock } from "../../runtime/agent/steady-clock.ts";
import { keepHeapSmall, log, untilSignal } from "../../runtime/process.ts";
import { systemSignals } from "../../shared/agent/signals.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import { connect } from "../../shared/kube/connect.ts";
import { VERSION } from "../../shared/product.ts";
import { savedLogin } from "../kubeconfig/share-login.ts";

function openPipelineClient(address: AgentConfig): PipelineClient {
  try {
    return createPipelineClient(address);
  } catch (error) {
    throw error instanceof ClusterError ? new UserError(error.message) : error;
  }
}

async function kubeconfigLogin(kubeconfig: string, env: NodeJS.ProcessEnv): Promise<ClusterLogin> {
  const { loadContexts } = await import("../kubeconfig/load-contexts.ts");
  const [first, ...others] = (await loadContexts({ kubeconfig, contexts: [], allContexts: false, env })).contexts;
  if (first && others.length === 0) return { credential: first.credential, env };
  throw new UserError(`${kubeconfig} holds several clusters, and an agent serves one. Name one file.`);
}

export async function agent(options: { server?: string; cluster: string; kubeconfig?: string }): Promise<void> {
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
  } finally {
    running.stop();
    for (const each of [pipelineClient, cluster, watched]) each.close();
  }
}
