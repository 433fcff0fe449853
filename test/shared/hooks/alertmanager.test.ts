import { describe, expect, it } from "vitest";
import { type WebRequest, webRequest } from "../../../shared/http/request.ts";
import { OWN_ALERT_PREFIX } from "../../../shared/model/matchers.ts";
import { HOUR, isoTime, MINUTE } from "../../../shared/time/clock.ts";
import { lacksAlertmanager, useAlertmanager } from "../../support/alertmanager.ts";
import { AlertmanagerModel } from "../../support/alertmanager-model.ts";
import { QUIET, useHooks } from "./hooks.ts";

describe.skipIf(lacksAlertmanager())("Alertmanager", () => {
  it.each(["the real program", "the tests' model"])("keeps silences as the hook expects: %s", async (which) => {
    const real = which === "the real program" ? await useAlertmanager() : undefined;
    const model = new AlertmanagerModel(Date.now);
    const ask = async (path: string, request: WebRequest = {}) => {
      const url = new URL(`${real?.url ?? "http://model"}/api/v2/${path}`);
      const answer = real
        ? await webRequest(url, { ...request, headers: { "content-type": "application/json" } })
        : model.request(url, request);
      return { ...answer, data: JSON.parse(answer.body || "null") };
    };
    const matchers = [{ name: "cluster", value: "edge", isRegex: false, isEqual: true }];
    const times = { startsAt: isoTime(Date.now() - HOUR), endsAt: isoTime(Date.now() + HOUR) };
    const post = (fields: object) =>
      ask("silences", {
        method: "POST",
        body: JSON.stringify({ matchers, ...times, createdBy: "a", comment: "b", ...fields }),
      });
    const active = async (filter = "edge") =>
      (await ask(`silences?filter=cluster="${filter}"`)).data.filter(({ status }) => status.state === "active");

    const created = await post({});
    const [{ id, startsAt }] = await active();
    expect(Math.abs(Date.parse(startsAt) - Date.parse(created.headers.date))).toBeLessThan(MINUTE);
    expect((await post({ id, startsAt })).data.silenceID, "the same start renews").toBe(id);
    expect((await post({ id })).data.silenceID, "another replaces").not.toBe(id);
    expect([(await active()).length, await active("other")]).toEqual([1, []]);
    await post({});
    expect(await active(), "no id doubles").toHaveLength(2);
    for (const each of await active()) expect((await ask(`silence/${each.id}`, { method: "DELETE" })).status).toBe(200);
    await expect.poll(() => active()).toEqual([]);

    const refused = [
      { endsAt: isoTime(Date.now() - MINUTE) },
      { id: "00000000-0000-4000-8000-000000000000" },
      { matchers: [] },
    ];
    expect((await Promise.all(refused.map(post))).map(({ status }) => status)).toEqual([400, 404, 422]);
  });

  it("silences only that cluster's alerts, none of fleetroll's, and by its own clock", async () => {
    const alertmanager = await useAlertmanager();
    const t = await useHooks({ "eu.1": {} }, { start: "2020-01-01T00:00:00Z", jobMs: 4 * MINUTE });
    let lost = false;
    t.home.outside.web.request = async (url, request) => {
      const answer = await webRequest(url, request);
      if (request.method !== "POST" || lost) return answer;
      // The request lands twice, and its answer is lost.
      lost = true;
      await webRequest(url, request);
      return { problem: "it did not answer", lost };
    };
    const silence = { url: alertmanager.url, matchers: ['cluster=~"$(CLUSTER)|global"', "team=shop"] };
    await t.apply([{ ...QUIET, silence }], {}, { jobActiveDeadlineSecs: 600 });
    await t.world.runFor(5 * MINUTE);

    await expect.poll(alertmanager.active).toHaveLength(1);
    expect(await alertmanager.silences()).toHaveLength(2);
    const alert = (alertname: string, cluster: string) => ({ alertname, cluster, team: "shop" });
    await alertmanager.fire(
      alert("NodeDown", "eu.1"),
      alert("Other", "eu-1"),
      alert(`${OWN_ALERT_PREFIX}Failed`, "eu.1"),
    );
    expect(await alertmanager.silenced()).toEqual(["NodeDown"]);
    await t.ended();
    await expect.poll(alertmanager.silenced).toEqual([]);
  });
});
