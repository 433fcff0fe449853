import * as z from "zod";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { closedObject, durationOfAtLeast, optional } from "./fields.ts";
import { imageSchema } from "./kubernetes.ts";

const MAX_EXCLUDED = 200;

const updatesSchema = z.enum(["all", "security", "none"]);
const rebootSchema = z.enum(["ifRequired", "always", "never"]);

/** What apt, dnf and zypper all read in the same way. */
const packagePatternSchema = z.string().regex(/^[A-Za-z0-9*?][\w.+*?-]{0,199}$/, {
  error: ({ input }) => `${quoted(input)} is not a package's name; write one like linux-image-*, with * and ? at most`,
});

/** An Upgrade's `os`. */
export const osSchema = closedObject({
  updates: optional(updatesSchema, "Which updates to install. With `none`, nodes are only rebooted.", "all"),
  reboot: optional(rebootSchema, "When a node is drained and rebooted after its updates.", "ifRequired"),
  exclude: optional(
    z.array(packagePatternSchema).max(MAX_EXCLUDED, `has over ${MAX_EXCLUDED} entries; join some with a *`),
    "Packages to leave alone, beside Kubernetes' own and the container runtime. `*` and `?` are wildcards.",
  ),
  jobTimeout: optional(durationOfAtLeast(SECOND), "The deadline of each Job.", "1h"),
  image: optional(imageSchema, "Runs fleetroll's own scripts. It needs busybox's applets.", "busybox:1.37"),
}).refine(
  ({ updates, reboot }) => updates !== "none" || reboot !== "never",
  "has updates: none and reboot: never, which leaves nothing to do; change one of them",
);
export type Os = z.output<typeof osSchema>;

/** What a built-in Plan that patches the OS does, with the defaults filled in. */
export const osSettingsSchema = z.object({
  /** It is for the servers, or else for the workers. */
  servers: z.boolean(),
  updates: updatesSchema,
  reboot: rebootSchema,
  /** Sorted, and joined by spaces. */
  exclude: z.string(),
});
export type OsSettings = z.infer<typeof osSettingsSchema>;

/** The servers' and the workers'. */
export const OS_PLANS = ["os-updates-servers", "os-updates-workers"];
