import { parseWebUrl, type WebProblem } from "../http/request.ts";
import { fillVariables } from "../model/hook.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { openUrl } from "../state/sealed.ts";
import type { HookContext } from "./hooks.ts";

/** Decrypts a hook's URL, and fills in its variables. */
export async function openHookUrl(context: HookContext, sealedUrl: string): Promise<URL | WebProblem> {
  const address = await openUrl(context, sealedUrl, "hook");
  if (address === undefined) return { problem: `its url ${URL_LOST}; apply the Upgrade again` };
  const url = parseWebUrl(fillVariables(address, context.variables, encodeURIComponent));
  return url ?? { problem: "its url is no URL once its variables are filled in; correct it" };
}
