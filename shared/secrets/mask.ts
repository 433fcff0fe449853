export const MASK = "***";

const CREDENTIAL_NAME = /pass|pwd|secret|token|key|auth|credential|bearer|signature|(?:^|[^a-z])(?:sig|pw|pin|psk)$/i;
/** A password that was not percent-encoded may have a `/`, `?` or `#`, and is what a tool then complains of. */
const URL_LOGIN = /(?<=[a-z0-9]:\/\/)(?:[^\s/?#"]+|[\w.-]{1,200}:(?!\d*[/?#])[^\s"@]{1,200})(?=@)/gi;
const URL_PARAMETER = /(?<=[?&])([\w.-]+)=[^\s&"']+/g;
/** A shorter value is masked only as a whole word. */
const DISTINCTIVE_LENGTH = 6;

/** Whether a variable, a field or a parameter of this name usually holds a credential. */
export function namesCredential(name: string): boolean {
  return CREDENTIAL_NAME.test(name);
}

/** Masks what a URL shows to be a credential, whoever's it is. */
export function maskUrls(text: string): string {
  return text
    .replace(URL_LOGIN, MASK)
    .replace(URL_PARAMETER, (pair, name: string) => (namesCredential(name) ? `${name}=${MASK}` : pair));
}

function isInsideWord(text: string, start: number, end: number): boolean {
  // A colour code ends in a letter.
  const before = /\[[\d;]*m$/.test(text.slice(Math.max(0, start - 20), start)) ? "" : text.charAt(start - 1);
  return /[a-z0-9]/i.test(before + text.charAt(end));
}

/** Marks first and replaces afterwards, so that values which overlap leave no piece of each other behind. */
export function maskValues(text: string, values: Iterable<string>): string {
  const hidden = new Uint8Array(text.length);
  for (const value of values) {
    for (let at = value ? text.indexOf(value) : -1; at >= 0; at = text.indexOf(value, at + 1)) {
      const end = at + value.length;
      if (value.length >= DISTINCTIVE_LENGTH || !isInsideWord(text, at, end)) hidden.fill(1, at, end);
    }
  }
  let shown = "";
  for (let at = 0; at < text.length; ) {
    const next = hidden.indexOf(hidden[at] ? 0 : 1, at);
    const end = next < 0 ? text.length : next;
    shown += hidden[at] ? MASK : text.slice(at, end);
    at = end;
  }
  return shown;
}
