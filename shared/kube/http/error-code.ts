/** The code that Node gives a system or TLS error, such as `ENOENT`. Unlike the error's text, it quotes nothing. */
export function codeOf(error: unknown): string {
  return error instanceof Object && "code" in error && typeof error.code === "string" ? error.code : "";
}
