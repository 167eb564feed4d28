// Prints a new API key of a throwaway Portainer's administrator, whose password is in the file named.
import { readFileSync } from 'node:fs';
import { eventually } from '../test/support/eventually.ts';

const password = readFileSync(process.argv[2] ?? '', 'utf8').trim();
const api = `${process.env.PORTAINER_TEST_URL}/api`;

async function post(path: string, body: object, headers = {}): Promise<Record<string, string>> {
  const response = await fetch(api + path, { method: 'POST', body: JSON.stringify(body), headers });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return (await response.json()) as Record<string, string>;
}

await eventually(() => fetch(`${api}/system/status`));
const { jwt } = await post('/auth', { username: 'admin', password });
const { rawAPIKey } = await post(
  '/users/1/tokens',
  { description: 'live tests', password },
  { authorization: `Bearer ${jwt}` },
);
console.log(rawAPIKey);
