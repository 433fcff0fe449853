import { setTimeout as sleep } from "node:timers/promises";
import type { Outside } from "../runtime/embedded/pipeline.ts";
import { readChannel } from "../shared/http/channel.ts";
import { webRequest } from "../shared/http/request.ts";
import { connect } from "../shared/kube/connect.ts";
import { systemClock } from "../shared/time/clock.ts";
import { savedLogin } from "./kubeconfig/share-login.ts";

/** The real clock, clusters and web servers, with the logins that this user's kubeconfigs have saved. */
export const REAL_WORLD: Outside = {
  clock: systemClock,
  connect: (credential) => connect(credential, { clock: systemClock, savedLogin }),
  web: { readChannel, request: webRequest },
  sleep,
};
