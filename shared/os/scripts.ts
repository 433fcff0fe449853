import common from "../distributions/common/common.sh";
import type { Script } from "../distributions/distribution.ts";
import apt from "./apt.sh";
import dnf from "./dnf.sh";
import kernel from "./kernel.sh";
import manager from "./manager.sh";
import node from "./node.sh";
import prepare from "./prepare.sh";
import pull from "./pull.sh";
import reboot from "./reboot.sh";
import rpm from "./rpm.sh";
import transactional from "./transactional.sh";
import zypper from "./zypper.sh";

const managers = [manager, apt, rpm, dnf, zypper, transactional];

export const OS_SCRIPTS: Record<"pull" | "prepare" | "upgrade", Script> = {
  pull: [common, node, ...managers, pull],
  prepare: [common, node, kernel, ...managers, prepare],
  upgrade: [common, node, kernel, reboot],
};
