import type { WebAnswer, WebRequest } from "../../shared/http/request.ts";
import type { Matcher } from "../../shared/model/matchers.ts";

export interface Silence {
  id: string;
  matchers: Matcher[];
  startsAt: string;
  endsAt: string;
  createdBy: string;
  comment: string;
}

/**
 * Alertmanager's silences, on a virtual clock. test/shared/hooks/alertmanager.test.ts holds it to the same rules as
 * the real program.
 */
export class AlertmanagerModel {
  readonly silences: Silence[] = [];
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  active(): Silence[] {
    return this.silences.filter((silence) => this.#stateOf(silence) === "active");
  }

  request(url: URL, { method = "GET", body }: WebRequest): WebAnswer {
    const [, path] = url.pathname.split("/api/v2/");
    if (method === "GET" && path === "silences") return this.#list(url.searchParams.getAll("filter"));
    if (method === "POST" && path === "silences") return this.#post(JSON.parse(body));
    const silence = this.silences.find(({ id }) => method === "DELETE" && path === `silence/${id}`);
    if (silence) this.#expire(silence);
    return this.#answer(silence ? 200 : 404);
  }

  #answer(status: number, data: unknown = ""): WebAnswer {
    return { status, headers: { date: new Date(this.#now()).toUTCString() }, body: JSON.stringify(data) };
  }

  #stateOf({ startsAt, endsAt }: Silence): string {
    const now = this.#now();
    return now >= Date.parse(endsAt) ? "expired" : now < Date.parse(startsAt) ? "pending" : "active";
  }

  #expire(silence: Silence): void {
    if (this.#stateOf(silence) !== "expired") silence.endsAt = new Date(this.#now()).toISOString();
  }

  #list(filters: string[]): WebAnswer {
    const has = ({ matchers }: Silence, filter: string): boolean =>
      matchers.some(({ name, value, isEqual, isRegex }) => isEqual && !isRegex && `${name}="${value}"` === filter);
    const listed = this.silences.filter((silence) => filters.every((filter) => has(silence, filter)));
    return this.#answer(
      200,
      listed.map((silence) => ({ ...silence, status: { state: this.#stateOf(silence) } })),
    );
  }

  #post(given: Silence): WebAnswer {
    const [now, startsAt, endsAt] = [this.#now(), Date.parse(given.startsAt), Date.parse(given.endsAt)];
    if (!given.matchers?.length || given.comment === undefined || given.createdBy === undefined)
      return this.#answer(422);
    if (!(startsAt < endsAt) || endsAt < now) return this.#answer(400);
    const old = this.silences.find(({ id }) => id === given.id);
    if (given.id && !old) return this.#answer(404);
    const same =
      old && JSON.stringify([old.matchers, old.startsAt]) === JSON.stringify([given.matchers, given.startsAt]);
    if (same && this.#stateOf(old) === "active") return this.#answer(200, { silenceID: Object.assign(old, given).id });
    if (old) this.#expire(old);
    const id = `silence-${this.silences.length + 1}`;
    this.silences.push({ ...given, id, startsAt: new Date(Math.max(now, startsAt)).toISOString() });
    return this.#answer(200, { silenceID: id });
  }
}
