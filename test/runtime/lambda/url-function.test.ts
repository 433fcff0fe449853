import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { urlFunction } from "../../../runtime/lambda/url-function.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

const CALLER = "arn:aws:sts::123456789012:assumed-role/on-call/night";
const telemetry = { logger: { info() {}, error() {} }, begin() {} };

async function useUrl(role, change = (context) => context) {
  const { home } = await useSandbox();
  await home.apply([plan("all"), upgrade("k3s", ["all"])]);
  const lambda = urlFunction(telemetry, role, () => change(createHandlerContext(home.home, home.outside)));
  async function call(method, rawPath, body, { signed = true, timeLeftMs = MINUTE } = {}) {
    const event = {
      ...{ rawPath, rawQueryString: "", body: body && JSON.stringify(body) },
      headers: { "content-type": "application/json", authorization: "Bearer anything" },
      requestContext: {
        ...{ domainName: "id.lambda-url.eu-west-1.on.aws", http: { method } },
        authorizer: signed ? { iam: { userArn: CALLER } } : undefined,
      },
    };
    const result = await lambda(event, { getRemainingTimeInMillis: () => timeLeftMs });
    return { status: result.statusCode, ...JSON.parse(result.body) };
  }
  return { home, call };
}

describe("the API behind a function URL", () => {
  it("puts the IAM identity in the audit trail", async () => {
    const { home, call } = await useUrl("operator");

    expect(await call("POST", "/v1/upgrades/k3s/pause", {})).toMatchObject({ status: 200 });
    expect((await home.api.listEvents({})).items.find(({ type }) => type === "Paused")).toMatchObject({ by: CALLER });
  });

  it("refuses everything if the URL has been opened to unsigned requests", async () => {
    const { call } = await useUrl("admin");

    expect(await call("GET", "/v1/plans", undefined, { signed: false })).toMatchObject({ status: 401 });
  });

  it("names the URL that a request needs", async () => {
    const { call } = await useUrl("viewer");

    expect(await call("POST", "/v1/apply", { resources: [] })).toMatchObject({
      status: 403,
      error: { message: "This needs the admin URL, and this is the viewer URL." },
    });
  });

  it("makes no token, since none would let anybody in", async () => {
    const { home, call } = await useUrl("admin");

    expect(await call("POST", "/v1/tokens", { name: "ci", role: "admin" })).toMatchObject({
      status: 400,
      error: { message: expect.stringContaining("IAM decides") },
    });
    expect((await home.api.listTokens({})).items).toEqual([]);
  });

  it("answers before its deadline when the table does not", async () => {
    const hung = (context) => ({ ...context, table: { ...context.table, page: () => new Promise(() => {}) } });
    const { call } = await useUrl("viewer", hung);

    expect(await call("GET", "/v1/plans", undefined, { timeLeftMs: 2 * SECOND + 50 })).toMatchObject({
      status: 502,
      error: { code: "unavailable", message: expect.stringContaining("safe to repeat") },
    });
  });

  it("says so when a reply is too large for Lambda", async () => {
    const { call } = await useUrl("viewer", (context) => {
      const page = async (kind, query) => {
        const { records } = await context.table.page(kind, query);
        for (const { resource } of records) resource.metadata.annotations = { large: "x".repeat(6_000_000) };
        return { records };
      };
      return { ...context, table: { ...context.table, page } };
    });

    expect(await call("GET", "/v1/plans")).toMatchObject({ status: 413, error: { code: "too-large" } });
  });
});
