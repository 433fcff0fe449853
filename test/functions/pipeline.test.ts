import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { PIPELINE, pipelineDiagram } from "../../functions/pipeline.ts";
import { ACCESS, writableQueues } from "../../runtime/lambda/access.ts";

it("functions/ has the table, and one folder for each of its rows", () => {
  const entries = readdirSync(new URL("../../functions", import.meta.url));
  expect(entries.sort()).toEqual([...Object.keys(PIPELINE), "pipeline.ts"].sort());
});

it("the diagram has one arrow for each message in the table", () => {
  const [heading, ...arrows] = pipelineDiagram().split("\n");
  expect(heading).toBe("flowchart LR");
  expect(arrows).toHaveLength(Object.values(PIPELINE).flatMap(({ sends }) => sends).length);
  expect(arrows).toContain("  plan-cluster --> step-cluster");
  expect(arrows).toContain("  notify -.-> notify");
});

it("only the functions that redrive may send to the public queue, and the viewer's may send nothing", () => {
  const senders = Object.keys(ACCESS).filter((name) => writableQueues(name).includes("cluster-events"));
  expect(senders).toEqual(["api-operator", "api-admin"]);
  expect(writableQueues("api-viewer")).toEqual([]);
});
