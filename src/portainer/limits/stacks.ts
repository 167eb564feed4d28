// What a request to Portainer's stack routes touches. Most act on the environment in `endpointId`, whatever the stack's.

import type { StackSource } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { Stack, StackType } from '../../model/stacks.ts';
import { orMissing } from '../failure.ts';
import { type Repository, repositoryOf } from '../stacks/git.ts';
import { listStacks, overridesOf } from '../stacks/stored.ts';
import { isOnAt, numbersAt, type Route, type Sent, textsAt, valuesAt } from './sent.ts';
import { gitSource, placeOf, stackTouches, storedSource } from './stack-contents.ts';
import { anythingOn, SOME_NAMESPACE, type Touch, UNKNOWN } from './touch.ts';

const FIELDS = `Name StackName Namespace StackFileContent ComposeFile ManifestFile ConfigFilePath RepositoryURL
  RepositoryReferenceName SourceID EndpointID`.split(/\s+/);

/** Of two spellings of one key, there is no telling which Portainer takes. */
const isUnclear = ({ isAmbiguous, body, query }: Sent): boolean =>
  isAmbiguous ||
  FIELDS.some((key) => valuesAt(body, key).length > 1) ||
  !query.getAll('endpointId').every((id) => /^\d+$/.test(id));

const askedFor = ({ query }: Sent): number[] => query.getAll('endpointId').map(Number);
const textAt = ({ body }: Sent, key: string): string | undefined => textsAt(body, key)[0] || undefined;

function withSent(source: StackSource, sent: Sent): StackSource {
  const variables = valuesAt(sent.body, 'Env').map((each) => ({
    name: textsAt(each, 'name').at(-1) ?? '',
    value: textsAt(each, 'value').at(-1) ?? '',
  }));
  const file = textAt(sent, 'StackFileContent') ?? source.file;
  return { ...source, file, variables: variables.length > 0 ? variables : source.variables };
}

function repositoryIn(sent: Sent, stored?: Repository): Repository {
  const [Username, Password] = [textAt(sent, 'RepositoryUsername'), textAt(sent, 'RepositoryPassword')];
  const path = ['ComposeFile', 'ManifestFile', 'ConfigFilePath'].map((key) => textAt(sent, key)).find(Boolean);
  return {
    ...stored,
    URL: textAt(sent, 'RepositoryURL') ?? stored?.URL ?? '',
    ReferenceName: textAt(sent, 'RepositoryReferenceName') ?? stored?.ReferenceName ?? '',
    ConfigFilePath: (!stored && path) || (stored?.ConfigFilePath ?? 'docker-compose.yml'),
    SourceID: numbersAt(sent.body, 'SourceID')[0] || stored?.SourceID,
    TLSSkipVerify: isOnAt(sent.body, 'TLSSkipVerify') || Boolean(stored?.TLSSkipVerify),
    ...(Password && { Authentication: { Username: Username ?? '', Password } }),
  };
}

async function creation(ctx: Context, sent: Sent, kind: string, method: string): Promise<Touch[]> {
  const [environmentId, ...others] = askedFor(sent);
  if (isUnclear(sent) || !environmentId || others.length > 0) return [UNKNOWN];
  const type = (kind === 'standalone' ? 'compose' : kind) as StackType;
  const name = textAt(sent, type === 'kubernetes' ? 'StackName' : 'Name') ?? '';
  const AdditionalFiles = textsAt(sent.body, 'AdditionalFiles');
  const given = withSent({ type, file: '' }, sent);
  const repository = repositoryIn(sent);
  const overrides = overridesOf({ EntryPoint: repository.ConfigFilePath, AdditionalFiles });
  const source =
    method === 'string'
      ? given
      : method === 'repository' && (await gitSource(ctx, repository, { ...given, overrides }, AdditionalFiles));
  const place = { environmentId, name, namespace: textAt(sent, 'Namespace') };
  return source ? stackTouches(ctx, place, source) : [anythingOn(environmentId)];
}

async function change(ctx: Context, sent: Sent, stack: Stack, action = ''): Promise<Touch[]> {
  const stored = await storedSource(ctx, stack);
  const sources = [stored, withSent(stored, sent)];
  const repository = repositoryOf(stack);
  if (repository && ['git', 'git/redeploy', 'webhook'].includes(action)) {
    const given = withSent(stored, sent);
    const next = await gitSource(ctx, repositoryIn(sent, repository), given, stack.AdditionalFiles ?? []);
    sources.push(next ?? { ...given, file: '' });
  }
  const isOrphan =
    !askedFor(sent).includes(stack.EndpointId) &&
    !(await orMissing(ctx.portainer.get(`/endpoints/${stack.EndpointId}`)));
  const targets = action === 'migrate' ? numbersAt(sent.body, 'EndpointID') : [];
  const environments = new Set([...(isOrphan ? [] : [stack.EndpointId]), ...askedFor(sent), ...targets]);
  const names = new Set(
    [stack.Name, ...textsAt(sent.body, 'Name'), ...textsAt(sent.body, 'StackName')].filter(Boolean),
  );
  const touches: Touch[] = environments.size === 0 ? [UNKNOWN] : [];
  const distinct = new Map(sources.map((source) => [JSON.stringify(source), source]));
  for (const environmentId of environments)
    for (const name of names.size > 0 ? names : [''])
      for (const source of distinct.values())
        touches.push(
          ...(await stackTouches(ctx, { ...placeOf(stack), environmentId, name }, source, sent.method === 'DELETE')),
        );
  return touches;
}

async function existing(ctx: Context, sent: Sent, id: string, action?: string): Promise<Touch[]> {
  if (isUnclear(sent)) return [UNKNOWN];
  // With `external`, the id is the name of a Swarm stack that Portainer has no record of.
  if (sent.query.has('external')) {
    const source: StackSource = { type: 'swarm', file: '' };
    const found = await Promise.all(
      askedFor(sent).map((environmentId) => stackTouches(ctx, { environmentId, name: id }, source)),
    );
    const isOnlyExternal = sent.method === 'DELETE' && sent.query.get('external') === 'true' && found.length > 0;
    return isOnlyExternal ? found.flat() : [UNKNOWN];
  }
  if (!/^\d+$/.test(id)) return [UNKNOWN];
  const stack = await orMissing(ctx.portainer.get<Stack>(`/stacks/${Number(id)}`));
  if (stack) return change(ctx, sent, stack, action);
  return askedFor(sent).length > 0 ? askedFor(sent).map((place) => ({ place, namespace: SOME_NAMESPACE })) : [UNKNOWN];
}

export const STACK_ROUTES: readonly Route<Context>[] = [
  [/^\/stacks\/create\/(standalone|swarm|kubernetes)\/(\w+)$/, creation],
  [
    /^\/stacks\/webhooks\/([^/]+)$/,
    async (ctx, sent, token) => {
      const stack = (await listStacks(ctx)).find(({ AutoUpdate }) => AutoUpdate?.Webhook === token.toLowerCase());
      return stack && !isUnclear(sent) ? change(ctx, { ...sent, body: undefined }, stack, 'webhook') : [UNKNOWN];
    },
  ],
  [/^\/stacks\/(?!name\/)([^/]+)(?:\/(git|git\/redeploy|start|stop|migrate|associate))?$/, existing],
];
