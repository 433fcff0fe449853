// Preloaded into a measured process. At its exit, writes its peak resident memory, in KiB, to PEAK_MEMORY_FILE.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");

const STATUS = "/proc/self/status";

process.on("exit", () => {
  // On Linux, maxRSS also counts what the parent held when it forked.
  const peak = existsSync(STATUS)
    ? readFileSync(STATUS, "utf8").match(/VmHWM:\s*(\d+)/)[1]
    : process.resourceUsage().maxRSS;
  writeFileSync(process.env.PEAK_MEMORY_FILE, String(peak));
});
