import { createHmac } from 'node:crypto';

/** 96 bits of a keyed hash, in hexadecimal. */
export const saltedDigest = (salt: string, text: string): string =>
  createHmac('sha256', salt).update(text).digest('hex').slice(0, 24);
