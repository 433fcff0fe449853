import { expect, test } from "vitest";
import { nearest } from "../../../shared/text/suggest.ts";

test("the nearest word is offered only when it is close", () => {
  const fields = ["envs", "envFrom", "image", "serviceAccountName"];
  const typed = ["env", "IMAEG", "serviceAccount", "resources"];
  expect(typed.map((word) => nearest(word, fields))).toEqual(["envs", "image", "serviceAccountName", undefined]);
});
