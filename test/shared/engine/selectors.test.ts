import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { formatSelector, matches, nearestLabels, parseSelector } from "../../../shared/engine/selectors.ts";
import { UserError } from "../../../shared/errors.ts";

const ROLE = "node-role.kubernetes.io/control-plane";

it.each([
  ["", true],
  ["ring=canary", true],
  [" ring == canary , empty= ", true],
  ["ring!=canary", false],
  ["absent!=x", true],
  ["absent=", false],
  ["ring in (a, canary),empty", true],
  ["ring notin (a,canary)", false],
  ["absent notin (a)", true],
  ["empty in ()", true],
  ["!empty", false],
  ["!absent", true],
  ["constructor", false],
  ["ring=other,ring=canary", false],
])("the selector %j gives %s", (text, result) => {
  expect(matches(parseSelector(text), { ring: "canary", empty: "" })).toBe(result);
});

it.each(["a=b,", "=b", "a b", "a in (b", "a in b", "!a=b", "a=b=c", "a>1", "a=b c", "a/b/c", "a=(b,c)"])(
  "refuses the selector %j",
  (text) => {
    expect(() => parseSelector(text)).toThrow(UserError);
  },
);

it("shows an empty value, and the selector of everything", () => {
  const matchExpressions = [
    { key: "b", operator: "NotIn", values: ["x", ""] },
    { key: "c", operator: "DoesNotExist" },
  ];
  expect(formatSelector({ matchLabels: { a: "" }, matchExpressions })).toBe('a="",b notin (x,""),!c');
  expect(formatSelector({})).toBe("{}");
});

it("reads back what it prints with the same meaning", () => {
  const key = fc.constantFrom("a", "in", "x.io/b");
  const value = fc.constantFrom("", "1", "notin");
  const labels = fc.dictionary(key, value);
  const requirement = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values: fc.array(value, { minLength: 1 }) }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  const matchLabels = fc.dictionary(key, value, { maxKeys: 1 });
  const selectors = fc.record({ matchLabels, matchExpressions: fc.array(requirement, { maxLength: 2 }) });
  fc.assert(
    fc.property(selectors, labels, (selector, set) => {
      expect(matches(parseSelector(formatSelector(selector)), set)).toBe(matches(selector, set));
    }),
    { seed: 1, numRuns: 500 },
  );
});

describe("nearestLabels", () => {
  const nodes = [{ [ROLE]: "" }, { [ROLE]: "" }, { [ROLE]: "" }, { region: "eu" }];

  it("shows the value that nodes really have", () => {
    expect(nearestLabels({ matchLabels: { [ROLE]: "true" } }, nodes)).toBe(`${ROLE}="" (3 nodes)`);
  });

  it.each([
    ["node-role.kubernetes.io/master", `${ROLE}="" (3 nodes)`],
    ["control-plane", `${ROLE}="" (3 nodes)`],
    ["regoin", 'region="eu" (1 node)'],
  ])("offers the nearest key for %s", (key, phrase) => {
    expect(nearestLabels(parseSelector(key), nodes)).toBe(`no node has the label ${key}, and the nearest is ${phrase}`);
  });

  it("stays short on a large cluster, and keeps the key at fault", () => {
    const keys = [..."abcdefgh"];
    const many = Array.from({ length: 5000 }, (_, n) => Object.fromEntries(keys.map((key) => [key, `${n}`])));
    const phrase = nearestLabels(parseSelector(`${keys.join(",")},zone`), many);
    expect(phrase).toMatch(/^no node has the label zone; .*4997 more values/);
    expect(phrase.length).toBeLessThan(300);
  });

  it("says when there are no nodes", () => {
    expect(nearestLabels({}, [])).toBe("there are no nodes");
  });
});
