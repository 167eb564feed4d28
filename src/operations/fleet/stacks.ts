// Portainer's records of stacks and edge stacks, read once for a call and handed out by environment.
import pLimit from 'p-limit';
import { within } from '../../base/call.ts';
import { groupBy } from '../../base/collections.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import { variableValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import { ago, type Finding, type Subject } from '../../health/checks/finding.ts';
import type { StackFacts } from '../../health/checks/stacks.ts';
import { isEdge } from '../../health/environment.ts';
import type { EdgeGroup, EdgeStack } from '../../model/edge.ts';
import { deployError, STATUS, type Stack, typeOf } from '../../model/stacks.ts';
import { orMissing } from '../../portainer/failure.ts';
import { concealVariables, listStacks, readFile, sourceOf } from '../../portainer/stacks/stored.ts';
import { shortReason } from '../../toolkit/fan-out.ts';
import { rolloutOf } from '../edge/rollout.ts';
import { readSource } from '../edge/stacks.ts';
import { stackVerdict } from '../stacks/read/list.ts';
import type { Engine } from './docker.ts';
import type { Scope, Visit } from './sweep.ts';
import { nameFit, type Thing } from './thing.ts';

// Each file is a request and a parse. Past this many, only those of stacks in trouble are read.
const MOST_FILES = 200;
const LISTS_LIMIT_MS = 8000;

interface Records {
  readonly byEnvironment: ReadonlyMap<number, readonly Stack[]>;
  readonly edgeStacks: readonly { readonly stack: EdgeStack; readonly deviceIds: ReadonlySet<number> }[];
  readonly gap?: string;
}

interface Seen {
  readonly engine?: Engine;
  readonly findings: readonly Finding[];
  readonly name?: string;
}

export class FleetStacks {
  readonly #records: Promise<Records>;
  readonly #concealed = new Map<EdgeStack, Promise<unknown>>();
  #filesLeft = MOST_FILES;

  /** Starts reading, side by side with the first environments. */
  constructor(ctx: Context, scope: Scope) {
    this.#records = within(LISTS_LIMIT_MS, () => readRecords(ctx, scope)).catch((error: unknown) => ({
      byEnvironment: new Map(),
      edgeStacks: [],
      gap: `stacks: ${shortReason(error)}`,
    }));
  }

  async thingsOn(visit: Visit): Promise<Thing[]> {
    const { stacks, edgeStacks } = await this.#on(visit);
    return [...stacks.map(recordFacts), ...edgeStacks.map(({ facts }) => facts)].map(stackThing);
  }

  async factsOn(visit: Visit, seen: Seen): Promise<StackFacts[]> {
    const { stacks, edgeStacks } = await this.#on(visit);
    for (const { stack, facts } of edgeStacks) {
      if (!facts.error) continue;
      // An agent's error quotes logs, which may hold the stack's secrets.
      if (!this.#concealed.has(stack)) this.#concealed.set(stack, readSource(visit.ctx, stack));
      await visit.optional('edge stack files', this.#concealed.get(stack) as Promise<unknown>);
    }
    const own = await pLimit(REQUESTS_AT_ONCE).map(stacks, (stack) => this.#withFile(visit, stack, seen));
    const withMembers = ({ facts }: (typeof edgeStacks)[number]): StackFacts => {
      const members = seen.engine?.containers.filter(({ subject }) =>
        facts.subject.aliases?.includes(subject.stack ?? ''),
      );
      const runsNow =
        members?.some(({ verdict }) => verdict.level === 'ok') &&
        members.every(({ verdict, summary }) => verdict.level !== 'fault' && summary.State !== 'created');
      return { ...facts, runsNow };
    };
    return [...own, ...edgeStacks.map(withMembers)];
  }

  async #on({
    environment,
    scope,
    gaps,
  }: Visit): Promise<{ stacks: Stack[]; edgeStacks: { stack: EdgeStack; facts: StackFacts }[] }> {
    const { byEnvironment, edgeStacks, gap } = await this.#records;
    if (gap) gaps.add(gap);
    const { namespace } = scope;
    return {
      stacks: byEnvironment.get(environment.Id)?.filter((each) => !namespace || each.Namespace === namespace) ?? [],
      edgeStacks: edgeStacks
        .filter(({ deviceIds }) => !namespace && deviceIds.has(environment.Id))
        .map(({ stack }) => ({ stack, facts: edgeFacts(stack, environment) })),
    };
  }

  async #withFile(visit: Visit, stack: Stack, { engine, findings, name }: Seen): Promise<StackFacts> {
    const { ctx } = visit;
    const type = typeOf(stack);
    const candidates = type === 'swarm' ? engine?.services : engine?.containers;
    const members = candidates?.filter(({ subject }) => subject.stack === stack.Name);
    const facts = { ...recordFacts(stack), members };
    const isAskedAbout = !name || [facts, ...(members ?? [])].some(({ subject }) => nameFit(subject, name));
    const isInTrouble = facts.error !== undefined || findings.some(({ subject }) => subject.stack === stack.Name);
    const hasChecks = stack.Status === STATUS.active && type !== 'kubernetes';
    if (!isAskedAbout || !(hasChecks || facts.error)) return facts;
    if (!isInTrouble && this.#filesLeft-- <= 0) {
      visit.gaps.add('stack files: too many for one call, so narrow it');
      return facts;
    }
    const content = await visit.optional('stack files', readFile(ctx, stack));
    if (content === '') visit.gaps.add('stack files: Portainer cannot read a git checkout');
    const source = sourceOf({ stack, content: content ?? '' });
    if (isInTrouble) concealVariables(ctx, stack.Name, source);
    // Another file of the stack may switch a service off, or replace a value.
    return content && !stack.AdditionalFiles?.length ? { ...facts, source } : facts;
  }
}

async function readRecords(ctx: Context, { environments }: Scope): Promise<Records> {
  // Edge stacks are for administrators, and for servers that have Edge Compute switched on.
  const edgeList = async <T>(path: string): Promise<T[]> =>
    (environments.some(isEdge) && (await orMissing(ctx.portainer.get<T[] | null>(path), 403, 503))) || [];
  const [stacks, edgeStacks, groups] = await Promise.all([
    listStacks(ctx),
    edgeList<EdgeStack>('/edge_stacks'),
    edgeList<EdgeGroup>('/edge_groups'),
  ]);
  return {
    byEnvironment: groupBy(stacks, ({ EndpointId }) => EndpointId),
    edgeStacks: edgeStacks.map((stack) => ({
      stack,
      deviceIds: new Set(groups.flatMap(({ Id, Endpoints }) => (stack.EdgeGroups.includes(Id) && Endpoints) || [])),
    })),
  };
}

function recordFacts(stack: Stack): StackFacts {
  const { Name, Namespace, Env } = stack;
  // By its record alone: the checks look at what runs.
  const { level, status } = stackVerdict(stack, []);
  return {
    subject: { kind: 'stack', name: Name, namespace: Namespace || undefined },
    verdict: { level, state: status },
    error: deployError(stack),
    lastChange: lastChangeOf(stack),
    variables: [...variableValues({ type: typeOf(stack), variables: Env ?? [] })],
  };
}

function lastChangeOf({ CreationDate, CreatedBy, UpdateDate, UpdatedBy }: Stack): string | undefined {
  const [verb, when, user] = UpdateDate
    ? ['updated', ago(UpdateDate), UpdatedBy]
    : ['created', ago(CreationDate), CreatedBy];
  return when && `${verb} ${when}${user ? ` by ${user}` : ''}`;
}

function edgeFacts(stack: EdgeStack, device: Visit['environment']): StackFacts {
  const [{ state = 'pending', detail = undefined } = {}] = rolloutOf(stack, [device]);
  // The agent's Compose project has this prefix.
  const subject: Subject = { kind: 'edge_stack', name: stack.Name, aliases: [`edge_${stack.Name}`] };
  return {
    subject,
    verdict: {
      level: state === 'failed' ? 'fault' : state === 'running' ? 'ok' : 'warning',
      state: state === 'running' ? 'reported running' : state,
    },
    error: state === 'failed' ? detail : undefined,
    variables: stack.EnvVars?.map(({ name, value }) => [name, value] as const) ?? [],
  };
}

export const stackThing = ({ subject, verdict, variables, lastChange }: StackFacts): Thing => ({
  subject,
  state: verdict.state,
  recent: lastChange ? [lastChange] : undefined,
  variables,
});
