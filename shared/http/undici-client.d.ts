/**
 * undici's `Client` alone. The package's index also loads fetch, WebSocket and mocks, for 8 MB more and four times the
 * time. This path is not public, so package.json allows only patch releases.
 */
declare module "undici/lib/dispatcher/client.js" {
  export { Client as default } from "undici";
}
