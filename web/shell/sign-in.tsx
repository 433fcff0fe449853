import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import * as z from "zod";
import { messageOf } from "../../shared/errors.ts";
import { sessionSchema } from "../../shared/model/api/replies.ts";
import { CallError, call, sessionExpired, sessionToken } from "../api.ts";
import { serverFlag } from "../commands/command-line.ts";
import { useTitle } from "../parts/page.tsx";
import { links, replaceRoute } from "./route.ts";

const EXPIRED = "Your session has ended: it is a day old, was signed out of, or its token was revoked.";
const NOT_REVOKED =
  "This browser has forgotten the session, but the server could not revoke it. It ends within a day, or with its token.";
const LINK_USED = "That link was used already, or is too old.";

let notRevoked = false;

export async function signOut(): Promise<void> {
  notRevoked = await call("deleteSession", {}, z.object({})).then(
    () => false,
    (error) => !(error instanceof CallError && error.status === 401),
  );
  sessionExpired.set(false);
  sessionToken.set(undefined);
}

async function openSession(token: string): Promise<void> {
  // An HTTP header could not carry anything else.
  if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. Copy it again, with nothing around it.");
  sessionToken.set((await call("createSession", {}, sessionSchema, token)).token);
  sessionExpired.set(false);
  notRevoked = false;
}

/** `code` is from a one-time link. */
export function SignIn({ code }: { code?: string }): VNode {
  const [token, setToken] = useState("");
  const [problem, setProblem] = useState(notRevoked ? NOT_REVOKED : sessionExpired.value ? EXPIRED : undefined);
  useTitle("Sign in");
  useEffect(() => {
    if (code === undefined) return;
    openSession(code)
      .catch((error) => setProblem(error instanceof CallError && error.status === 401 ? LINK_USED : messageOf(error)))
      .then(() => replaceRoute(links.home));
  }, [code]);

  function submit(event: Event): void {
    event.preventDefault();
    openSession(token.trim()).catch((error) => setProblem(messageOf(error)));
  }

  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit} hidden={code !== undefined}>
        <h1 class="brand">fleetroll</h1>
        <label>
          Token
          <input
            type="password"
            required
            autocomplete="off"
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        {problem && (
          <p class="notice Failed" role="alert">
            {problem}
          </p>
        )}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="quiet">
          Or open the link that fleetroll printed when it started. An admin makes you a token with{" "}
          <code>fleetroll token create NAME --role operator {serverFlag(location.href)}</code>
        </p>
      </form>
    </main>
  );
}
