// `node function-host.mjs FILE EXPORT`: one execution environment. Its parent sends it one invocation at a time.
import { pathToFileURL } from "node:url";

const [file, name] = process.argv.slice(2);
const loading = import(pathToFileURL(file).href);

process.on("disconnect", () => process.exit());
process.on("message", async ({ event, context, deadline }) => {
  try {
    const handler = (await loading)[name];
    const getRemainingTimeInMillis = () => Math.max(0, deadline - Date.now());
    process.send({ result: await handler(event, { ...context, getRemainingTimeInMillis }) });
  } catch (error) {
    process.send({ error: error?.stack ?? String(error) });
  }
});
