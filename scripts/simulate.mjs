import { pathToFileURL } from "node:url";
import { install } from "./install.mjs";

install();
const { withBundle } = await import("../test/simulation/bundle.mjs");
await withBundle("main.ts", (file) => import(pathToFileURL(file).href));
