/** undici's `Client` alone. The package's index also loads fetch, WebSocket and mocks: 8 MB and four times the time. */
declare module "undici/lib/dispatcher/client.js" {
  export { Client as default } from "undici";
}
