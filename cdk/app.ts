import { App } from "aws-cdk-lib";
import { UserError } from "../shared/errors.ts";
import { createStack } from "./stack.ts";

try {
  const app = new App({ autoSynth: false });
  createStack(app);
  app.synth();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
