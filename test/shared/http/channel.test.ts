import { expect, it } from "vitest";
import { readChannel } from "../../../shared/http/channel.ts";
import { serve } from "./servers.ts";

/** Answers each path with a status and a Location. No body ever ends, since none is to be read. */
async function channelServer(routes) {
  const requests = [];
  const host = await serve((request, response) => {
    requests.push(request);
    const [status, location, type = "text/plain"] = routes[request.url.split("?")[0]] ?? [404];
    response.writeHead(status, { "content-type": type, ...(location && { location }) }).write("x");
  });
  return { host, requests };
}

it.each(["/tag/v1.34.1+k3s1", "/tag/v1.34.1%2Bk3s1", "v1.34.1+k3s1/?a=b/c#d"])(
  "takes the version from a 302 to %s, without going there",
  async (location) => {
    const { host, requests } = await channelServer({ "/stable": [302, location] });
    expect(await readChannel(`http://${host}/stable`)).toEqual({ version: "v1.34.1+k3s1" });
    expect(requests).toHaveLength(1);
  },
);

it("takes the version from its own URL after a 200", async () => {
  const { host } = await channelServer({ "/v2.1": [200] });
  expect(await readChannel(`http://${host}/v2.1?token=x`)).toEqual({ version: "v2.1" });
});

it.each([
  "/acme/os/releases/tag/v2.0.1",
  "/acme/auth/releases/tag/2024.10.1",
  "/acme/os/releases/tag/release-1.2",
  "/acme/os/releases/tag/20241001",
  "/acme/os/-/releases/a1b2c3d",
  "/files/2024-10-01",
  "/builds/12345",
  "/os/r7",
  "https://cdn.example.com/x/v2.0.1?X-Amz-Signature=s",
])("takes %s for a release", async (location) => {
  const { host } = await channelServer({ "/os/latest": [302, location] });
  expect(await readChannel(`http://${host}/os/latest`)).toEqual({ version: location.split("?")[0].split("/").at(-1) });
});

it("takes a tag with no digit only from a repository's page for it, also after a 303", async () => {
  const { host } = await channelServer({ "/a": [303, "/o/r/releases/tag/bookworm"], "/b": [302, "/tags/bookworm"] });
  expect(await readChannel(`http://${host}/a`)).toEqual({ version: "bookworm", codename: true });
  expect(await readChannel(`http://${host}/b`)).toHaveProperty("problem");
});

it.each([
  "/users/sign_in",
  "/login/v2",
  "/login/v2.0",
  "/404",
  "/sso/12345",
  "/u/12345",
  "/errors/500.html",
  "/acme/os/releases",
  "/acme/os/releases/tag/latest",
  "/tenant/v2.0?client_id=1",
  "https://login.example.com/v2.0",
])("takes %s for no release", async (location) => {
  const { host } = await channelServer({ "/os/latest": [302, location] });
  expect(await readChannel(`http://${host}/os/latest`)).toEqual({ problem: expect.stringContaining("its login") });
});

it.each([
  ["/releases/latest", undefined, undefined],
  ["/channels/v1.34", undefined, undefined],
  ["/os/v1.34", "text/html", undefined],
  ["/os/v1.34", undefined, "v1.34.3"],
])("takes no version from a 200 at %s (%s, after %s)", async (path, type, latestVersion) => {
  const { host } = await channelServer({ [path]: [200, undefined, type] });
  expect(await readChannel(`http://${host}${path}`, { latestVersion })).toHaveProperty("problem");
});

it("takes the version of a release's own page, and not of a sign-in page that it has moved to", async () => {
  const page = [200, undefined, "text/html"];
  const { host } = await channelServer({ "/releases/tag/v2.1": page, "/a": [307, "/login/v2"], "/login/v2": [200] });
  expect(await readChannel(`http://${host}/releases/tag/v2.1`, { latestVersion: "v2.1" })).toEqual({ version: "v2.1" });
  expect((await readChannel(`http://${host}/a`)).problem).toContain("sign-in");
});

it("sends the cluster's id and the last version, once they are known", async () => {
  const { host, requests } = await channelServer({ "/stable": [302, "/v2"] });
  await readChannel(`http://${host}/stable`);
  await readChannel(`http://${host}/stable`, { clusterId: "uid", latestVersion: "v1+k3s1" });
  expect(requests.map(({ headers }) => [headers["x-suc-cluster-id"], headers["x-suc-latest-version"]])).toEqual([
    [undefined, undefined],
    ["uid", "v1-k3s1"],
  ]);
});

it("follows a channel that has moved, and keeps its credentials from another server", async () => {
  const other = await channelServer({ "/c": [308, "/latest"], "/latest": [302, "/tag/v2"] });
  const first = await channelServer({ "/a": [301, "/b"], "/b": [307, `http://${other.host}/c`] });
  expect(await readChannel(`http://u:p@${first.host}/a`)).toEqual({ version: "v2" });
  const authorized = [...first.requests, ...other.requests].map(({ headers }) => "authorization" in headers);
  expect(authorized).toEqual([true, true, false, false]);
});

it.each([
  [[404], "answered 404; the channel is unknown"],
  [[403], "answered 403; access was refused"],
  [[503], "answered 503; its server is busy or down"],
  [[302], "without a usable Location"],
  [[301, "file:///x"], "without a usable Location"],
  [[302, "/"], "cannot be a version"],
  [[302, "/tag/%1B%5B2J%zz"], '"\\u001b[2J%zz", which cannot be a version'],
  [[302, `/${"v".repeat(64)}`], "cannot be a version"],
  [[301, "/stable?secret"], "has moved more than 4 times"],
])("reports the answer %j with the URL but not its credentials", async (route, words) => {
  const { host } = await channelServer({ "/stable": route });
  const { problem } = await readChannel(`http://secret:secret@${host}/stable?secret`);
  expect(problem).toContain(`Channel http://${host}/stable `);
  expect(problem).toContain(words);
  expect(problem).not.toContain("secret");
});

it("gives up on a server that never answers", async () => {
  const host = await serve(() => {});
  expect((await readChannel(`http://${host}/stable`, { timeoutMs: 50 })).problem).toContain("did not answer within");
});

it.each([
  ["v1.34.3\n", { version: "v1.34.3" }],
  ["", { problem: expect.stringContaining("something other than a version") }],
  ["Unauthorized", { problem: expect.stringContaining("something other than a version") }],
  ["<html>Sign in</html>", { problem: expect.stringMatching(/stable\.txt.*holds one, like v1\.34\.3/) }],
])("takes a .txt channel's version from the body %j, at the end of its redirects", async (body, reading) => {
  const host = await serve(({ url }, response) => {
    if (url === "/release/stable.txt") response.writeHead(302, { location: "/cdn/v9.9.9" }).end();
    else response.end(body);
  });
  expect(await readChannel(`http://${host}/release/stable.txt`)).toEqual(reading);
});
