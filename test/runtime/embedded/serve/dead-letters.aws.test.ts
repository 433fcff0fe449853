import { expect, it, onTestFinished } from "vitest";
import { REAL_WORLD } from "../../../../cli/session.ts";
import { apiFor } from "../../../../functions/api/api.ts";
import { memoryHome } from "../../../../runtime/embedded/home/home.ts";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { sqsClient } from "../../../../shared/adapters/aws/clients.ts";
import { sqsQueue } from "../../../../shared/adapters/aws/queue.ts";
import { systemClock } from "../../../../shared/time/clock.ts";
import { awsError, useMoto } from "../../../support/moto.ts";

const moto = await useMoto();

it("lists and redrives SQS's dead letters, and records a redrive that fails part of the way", async () => {
  const queues = ["notify", "cluster-events"];
  const [client, urls, home] = [sqsClient(moto.config), await moto.createQueues(queues), memoryHome(systemClock)];
  onTestFinished(() => home.close());
  const queue = sqsQueue(client, urls);
  const api = apiFor({ ...createHandlerContext(home, REAL_WORLD), queue, queues }, "alice");
  const dead = sqsQueue(client, { ...urls, queues: urls.deadLetterQueues });
  await dead.send(queues.map((name) => ({ queue: name, body: `not JSON, for ${name}` })));

  expect(await api.listDeadLetters({ queue: "cluster-events" })).toMatchObject({
    items: [{ queue: "cluster-events", body: "not JSON, for cluster-events" }],
    truncated: false,
  });
  moto.intercept(({ body }) => (body.QueueUrl === urls.queues.notify ? awsError("AccessDenied") : undefined));
  await expect(api.redrive({ reason: "fixed" })).rejects.toThrow("access is denied");
  expect(await queue.receive("cluster-events", 10, 1000)).toMatchObject([{ body: "not JSON, for cluster-events" }]);
  const message = expect.stringMatching(/^Sent back 1 dead letter of cluster-events\. The redrive failed/);
  expect((await api.listEvents({})).items).toMatchObject([{ type: "Redriven", by: "alice", note: "fixed", message }]);
});
