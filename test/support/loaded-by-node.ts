/** Vitest's settings for letting Node itself load the tests and the source, through load-source.mjs. */
export const loadedByNode = {
  experimental: { viteModuleRunner: false, nodeLoader: false },
  // The pipeline makes much short-lived garbage.
  execArgv: ["--max-semi-space-size=64", "--import", new URL("load-source.mjs", import.meta.url).href],
};
