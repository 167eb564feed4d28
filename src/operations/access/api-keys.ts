// A user's API keys. Portainer keeps only a digest and the first characters, and neither is shown.

import { currentCall } from '../../base/call.ts';
import { refuse } from '../../base/errors.ts';
import type { Naming } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { User } from '../../model/portainer.ts';
import { age } from '../../output/format.ts';
import { orMissing } from '../../portainer/failure.ts';
import { pick } from '../../toolkit/pick.ts';

export interface ApiKey {
  id: number;
  description: string;
  prefix: string;
  lastUsed: number;
}

const naming: Naming<ApiKey> = {
  noun: 'API key',
  listTool: 'user_list',
  name: ({ description }) => description,
  id: ({ id }) => id,
};

export const keysPath = ({ Id }: User): string => `/users/${Id}/tokens`;

export async function listKeys(ctx: Context, user: User): Promise<ApiKey[]> {
  return (await ctx.portainer.get<ApiKey[] | null>(keysPath(user))) ?? [];
}

export const keyLabel = ({ description, id }: ApiKey): string => `${description} (id ${id})`;

/** The user's keys in words. */
export async function describeKeys(ctx: Context, user: User): Promise<string> {
  const keys = await orMissing(listKeys(ctx, user), 403);
  if (!keys) return 'not shown by Portainer to this caller';
  const use = ({ lastUsed }: ApiKey): string => (lastUsed ? `last used ${age(lastUsed)} ago` : 'never used');
  return keys.map((key) => `${keyLabel(key)}, ${use(key)}`).join('; ') || 'none';
}

export function withoutKeys(keys: readonly ApiKey[], wanted: readonly string[] = []): ApiKey[] {
  const revoked = wanted.map((name) => pick(keys, name, naming));
  const inUse = revoked.find(({ prefix }) => prefix && currentCall().apiKey.startsWith(prefix));
  if (inUse) refuse(`${keyLabel(inUse)} is the key that this server uses.`, 'Switch to another key, then revoke it.');
  return keys.filter((key) => !revoked.includes(key));
}
