// What the benchmark and the stand-in's process say to each other.
import * as z from "zod";
import { credentialSchema } from "../../shared/model/credential.ts";

export const fleetSchema = z.object({ clusters: z.int(), nodes: z.int(), jobMs: z.int(), target: z.string() });
export type Fleet = z.infer<typeof fleetSchema>;

export const credentialsSchema = z.array(credentialSchema);

export const recordingSchema = z.object({
  /** A cluster is in flight from its first cordon until its last uncordon. */
  peakInFlight: z.int(),
  peakConnections: z.int(),
  handshakes: z.int(),
  requests: z.record(z.string(), z.int()),
  nodeBytes: z.int(),
  faults: z.array(z.string()),
});
export type Recording = z.infer<typeof recordingSchema>;
