import { createCipheriv, createDecipheriv, createHash, randomBytes, scryptSync } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";

// The bytes of a backup, as docs/reference/storage.md lays them out.

export const MAGIC = Buffer.from("fleetroll backup\n");
export const FILE_FORMAT = 1;

const SALT_AT = MAGIC.length + 2;
const PROOF_AT = SALT_AT + 16;
const CHECKSUM_AT = PROOF_AT + 16;
export const HEADER_BYTES = CHECKSUM_AT + 8;
export const PREFIX_BYTES = 8;

const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const TAG_BYTES = 16;
/** As costly as the usual N = 2^17 with p = 1, in a quarter of the memory. */
const SCRYPT = { N: 2 ** 15, r: 8, p: 3, maxmem: 64 * 2 ** 20 };
const LAST = 2 ** 31;

/** A chunk ends with the line that takes it past this. */
export const CHUNK_BYTES = 256 * 1024;
const MAX_CHUNK_BYTES = 8 * 2 ** 20;

/** Encrypts the chunks of one file. The salt is new for each, so a chunk's number can be its nonce. */
export interface FileKey {
  header: Buffer;
  key: Buffer;
}

function checksumOf(header: Buffer): Buffer {
  return createHash("sha256").update(header.subarray(0, CHECKSUM_AT)).digest().subarray(0, 8);
}

function derive(passphrase: string, salt: Buffer): FileKey {
  const derived = scryptSync(passphrase, salt, KEY_BYTES + CHECKSUM_AT - PROOF_AT, SCRYPT);
  const start = Buffer.concat([MAGIC, Buffer.from([0, FILE_FORMAT]), salt, derived.subarray(KEY_BYTES)]);
  return { header: Buffer.concat([start, checksumOf(start)]), key: derived.subarray(0, KEY_BYTES) };
}

export function newFileKey(passphrase: string): FileKey {
  return derive(passphrase, randomBytes(PROOF_AT - SALT_AT));
}

/** Undefined if it is the wrong passphrase. */
export function unlock(header: Buffer, passphrase: string): FileKey | undefined {
  const derived = derive(passphrase, header.subarray(SALT_AT, PROOF_AT));
  return derived.header.equals(header) ? derived : undefined;
}

/** Undefined unless these bytes begin a backup. */
export function readFormat(start: Buffer): number | undefined {
  const isBackup = start.length >= SALT_AT && start.subarray(0, MAGIC.length).equals(MAGIC);
  return isBackup ? start.readUInt16BE(MAGIC.length) : undefined;
}

/** Tells a damaged salt from a wrong passphrase. */
export function isIntact(header: Buffer): boolean {
  return checksumOf(header).equals(header.subarray(CHECKSUM_AT));
}

export function backupId(header: Buffer): string {
  return header.subarray(SALT_AT, PROOF_AT).toString("hex");
}

function nonceOf(index: number): Buffer {
  const nonce = Buffer.alloc(12);
  nonce.writeUInt32BE(index, 8);
  return nonce;
}

/** The chunk's prefix has the length twice, so that a damaged length is not mistaken for a truncated file. */
export function sealChunk({ header, key }: FileKey, index: number, text: string, last: boolean): Buffer {
  const packed = deflateRawSync(text);
  const word = packed.length + TAG_BYTES + (last ? LAST : 0);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(word);
  prefix.writeUInt32BE(~word >>> 0, 4);
  const cipher = createCipheriv(CIPHER, key, nonceOf(index)).setAAD(Buffer.concat([header, prefix]));
  return Buffer.concat([prefix, cipher.update(packed), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined if it is damaged. */
export function readPrefix(prefix: Buffer): { length: number; last: boolean } | undefined {
  const word = prefix.readUInt32BE();
  const length = word % LAST;
  const valid = prefix.readUInt32BE(4) === ~word >>> 0 && length >= TAG_BYTES && length <= MAX_CHUNK_BYTES;
  return valid ? { length, last: word >= LAST } : undefined;
}

/** Undefined if it was altered or moved. */
export function openChunk({ header, key }: FileKey, index: number, prefix: Buffer, sealed: Buffer): string | undefined {
  const decipher = createDecipheriv(CIPHER, key, nonceOf(index), { authTagLength: TAG_BYTES });
  decipher.setAAD(Buffer.concat([header, prefix])).setAuthTag(sealed.subarray(-TAG_BYTES));
  try {
    const packed = Buffer.concat([decipher.update(sealed.subarray(0, -TAG_BYTES)), decipher.final()]);
    return inflateRawSync(packed, { maxOutputLength: MAX_CHUNK_BYTES }).toString();
  } catch {
    return undefined;
  }
}
