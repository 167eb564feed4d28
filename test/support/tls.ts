import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const [CERT_FILE, KEY_FILE] = ['cert', 'key'].map((name) =>
  fileURLToPath(new URL(`../fixtures/tls/${name}.pem`, import.meta.url)),
);
export const TLS = { cert: readFileSync(CERT_FILE), key: readFileSync(KEY_FILE) };
