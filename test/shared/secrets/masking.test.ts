import { describe, expect, it } from "vitest";
import { maskLog, remaskLog, valuesOfSecrets } from "../../../shared/secrets/values.ts";
import { excerpt, quoted } from "../../../shared/text/wording.ts";

const PASSWORD = "c0rrect-Horse";

function masked(files: Record<string, string>, output: string): string {
  const data = Object.fromEntries(
    Object.entries(files).map(([key, text]) => [key, Buffer.from(text).toString("base64")]),
  );
  return maskLog(output, valuesOfSecrets([{ data }])).join("\n");
}

describe("a value inside a Secret's file", () => {
  it.each(
    Object.entries({
      shell: `#!/bin/sh\nexport REPO_PASSWORD=${PASSWORD}\n`,
      "shell, quoted, under any name": `export FIRST='${PASSWORD}' # rotate monthly`,
      "shell, several in a line": `export A=1 B=${PASSWORD}; run`,
      "env with CRLF": `A=1\r\nREPO=${PASSWORD}\r\n`,
      ini: `[main]\nproxy_password = ${PASSWORD} ; ours`,
      YAML: `configs:\n  registry:\n    auth:\n      password: "${PASSWORD}"`,
      "YAML list": `tokens:\n  - ${PASSWORD}\n`,
      "YAML flow": `auth: {user: me, password: ${PASSWORD}}`,
      "YAML block": `password: |\n  ${PASSWORD}\n`,
      JSON: JSON.stringify({ a: { b: PASSWORD, c: true } }),
      "JSON list": JSON.stringify({ a: ["first-one", PASSWORD] }, null, 2),
      "a file in JSON": JSON.stringify({ env: `A=1\nB=${PASSWORD}\n` }),
      TOML: `[plugins."io.containerd".auth]\n  values = ["x", '${PASSWORD}']`,
      XML: `<server><id>r</id><password>${PASSWORD}</password></server>`,
      netrc: `machine example.com login me password ${PASSWORD}`,
      npmrc: `//registry.example.com/:_authToken=${PASSWORD}`,
      pgpass: `db:5432:app:me:${PASSWORD}`,
      "Docker config": JSON.stringify({ auths: { "r.example.com": { auth: btoa(`me:${PASSWORD}`) } } }),
      PEM: `-----BEGIN PRIVATE KEY-----\n${PASSWORD}\n-----END PRIVATE KEY-----`,
      "a URL's login": `deb https://me:${PASSWORD.replace("-", "%2D")}@example.com/apt stable main`,
      "a URL's query": `baseurl=https://example.com/?a=1&t=${PASSWORD}`,
      "a command line": `curl -u me:${PASSWORD} https://example.com`,
      "a header": `curl -H "Authorization: Bearer ${PASSWORD}" https://example.com`,
    }),
  )("is masked in %s", (_format, file) => {
    expect(masked({ file }, `login with ${PASSWORD} failed`)).toBe("login with *** failed");
  });

  it.each([
    "<password><![CDATA[VALUE]]></password>",
    "repo: {u: me, p: VALUE}",
    "mysql -u me -pVALUE shop",
    "tokens: [VALUE, other]",
    "password: &shared !!str VALUE",
    "DSN=me:VALUE@tcp(db:3306)/app",
    `: "$\{REPO:=VALUE}"`,
    "REPO=$'VALUE'",
    "define('DB_PASSWORD', 'VALUE');",
    ':password => "VALUE"',
    "setenv REPO_PW VALUE",
  ])("is masked, though it looks like words, in %s", (format) => {
    expect(masked({ file: format.replace("VALUE", "correct-horse") }, "as correct-horse")).toBe("as ***");
  });

  it.each([PASSWORD, "9f86d081884c7d659a2f"])("is masked in any syntax if it looks generated: %s", (value) => {
    for (const file of [`${value},me,1,admins`, `pro attach ${value}`]) {
      expect(masked({ file }, `as ${value}`)).toBe("as ***");
    }
  });

  it("is masked in colour, though it is short", () => {
    expect(masked({ file: "PW=abc12" }, "\x1b[31mabc12\x1b[0m")).toBe("\x1b[31m***\x1b[0m");
  });

  it("is masked as programs spell it", () => {
    const value = `it's "a" p@ss/word`;
    const spellings = [value, encodeURIComponent(value), JSON.stringify(value).slice(1, -1), btoa(value)];
    const file = `password: 'it''s "a" p@ss/word'`;
    expect(masked({ file }, [...spellings, `it'\\''s "a" p@ss/word`].join(" "))).toBe("*** *** *** *** ***");
    for (const user of ["a", "ab", "abc"]) {
      expect(masked({ file }, `Basic ${btoa(`${user}:${value}`)}`)).toMatch(/^Basic .{0,8}\*\*\*.{0,4}$/);
    }
  });

  it("is masked as a whole word if it is short, and its name says that it is a credential", () => {
    expect(masked({ file: "PASSWORD=root", pin: "123" }, "root in chroot, 123 of 1234")).toBe(
      "*** in chroot, *** of 1234",
    );
  });
});

it("leaves ordinary words and settings readable", () => {
  const files = {
    env: 'USER=root\nVERIFY=true\nUSE_TOKEN=false\nPORT=443\nMODE=strict\nTOKEN="$OTHER"',
    json: '{"username":"admin","insecure":true}',
    script: 'if true\nthen\n  echo "error: the disk is full"\n  echo the token is missing\nfi',
    tools: "sha256sum -c k3s-arm64.sum\ncrictl pull busybox:stable@sha256:0\nif [ -f x86_64 ]; then\n",
    debug: "true",
    user: "root",
  };
  const output =
    "true: root cannot reach port 443 in strict mode, then false\nerror: the disk is full\nusername is missing\nsha256sum: no k3s-arm64.sum for stable on x86_64";
  expect(masked(files, output)).toBe(output);
});

it("masks before it cuts a line", () => {
  expect(masked({ key: PASSWORD }, `${"x ".repeat(246)}${PASSWORD}`)).toMatch(/x \*\*\*$/);
});

it("masks what an earlier cut or mask has left of a value", () => {
  const cut = `${"x ".repeat(246)}${PASSWORD}`.slice(0, 500);
  expect(remaskLog([cut, "as c0rr***Horse here"], new Set([PASSWORD]))).toEqual([
    `${"x ".repeat(246)}***`,
    "as *** here",
  ]);
});

it("masks the credentials of any URL, in a log, a server's words and a complaint about a field", () => {
  const said = 'Get "https://me:p@ss@example.com/a@b?arch=arm&X-Amz-Signature=abc": denied';
  const shown = 'Get "https://***@example.com/a@b?arch=arm&X-Amz-Signature=***": denied';
  expect([masked({}, said), excerpt(said)]).toEqual([shown, shown]);
  expect(quoted("https://me:pass@example.com?token=abc")).toBe('"https://***@example.com?token=***"');
});

it("masks a URL's password that is not percent-encoded, and takes no port for one", () => {
  expect(masked({}, "bad URL https://me:a/b#c@example.com/x")).toBe("bad URL https://***@example.com/x");
  expect(masked({}, "https://example.com:5000/app@sha256:0")).toBe("https://example.com:5000/app@sha256:0");
});
