import { expect, it, vi } from "vitest";
import { readChannel } from "../../../shared/http/channel.ts";
import { webRequest } from "../../../shared/http/request.ts";

// This process cannot be made to trust a test's certificate, so the answers over https are scripted.
vi.mock("../../../shared/http/request.ts", async (original) => ({ ...(await original()), webRequest: vi.fn() }));

it.each([
  ["stable", 301],
  ["stable.txt", 301],
  ["stable.txt", 302],
  ["stable.txt", 303],
])("does not follow the channel %s from https to http after a %i", async (name, status) => {
  const headers = { location: `http://releases.invalid/${name}` };
  vi.mocked(webRequest).mockReset().mockResolvedValue({ status, headers, body: "" });
  const { problem } = await readChannel(`https://releases.invalid/${name}`);
  expect(problem).toContain("which is not https");
  expect(webRequest).toHaveBeenCalledTimes(1);
});
