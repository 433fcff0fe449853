import { sandboxWorld } from "./sandbox-world.ts";
import { conformanceSuite } from "./suite.ts";

conformanceSuite(sandboxWorld);
