import { type Browser, chromium } from "playwright-core";
import { needBinary } from "./binaries.ts";

/** Every name under `.test` is this machine, so that a test can play another site. No other name resolves. */
export function launchChromium(): Promise<Browser> {
  const rules = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  return chromium.launch({
    executablePath: needBinary("chromium"),
    args: [`--host-resolver-rules=${rules}`, "--no-proxy-server"],
  });
}
