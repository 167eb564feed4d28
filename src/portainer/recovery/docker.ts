import type { Container } from '../../model/docker.ts';
import { altering, type Inquiry, type Route, type Rule, reaching, repeatable, sentFields } from './rule.ts';

const at = (rest: string): RegExp => new RegExp(`^(/endpoints/\\d+/docker)/${rest}$`);
const post = (rest: string, patienceMs?: number): Route => ({
  methods: ['POST'],
  path: at(rest),
  patienceMs,
});

const container = ({ parts: [engine, id] }: Inquiry): string => `${engine}/containers/${id}/json`;
const named = (name: unknown): string => encodeURIComponent(String(name));

// Docker goes on with a stop that has begun, and gives the container ten seconds.
const STOP_MS = 12_000;

interface Identified {
  readonly Id?: string;
  readonly ID?: string;
  readonly Name?: string;
}

export const DOCKER_RULES: readonly Rule[] = [
  altering<Container>(
    { ...post('containers/create'), onlyIf: (query) => query.has('name') },
    ({ parts: [engine], request }) => `${engine}/containers/${named(request.query.get('name'))}/json`,
    ({ Id }) => Id,
  ),
  altering<Container>(post('containers/([^/]+)/start'), container, ({ State }) => [State.StartedAt, State.Error]),
  altering<Container>(post('containers/([^/]+)/restart', STOP_MS), container, ({ State }) => State.StartedAt),
  reaching<Container>(
    { ...post('containers/([^/]+)/(?:stop|kill)', STOP_MS), onlyIf: (query) => !query.has('signal') },
    container,
    (now) => !now?.State.Running,
  ),
  reaching<Container>(post('containers/([^/]+)/(pause|unpause)'), container, (now, { parts }) => {
    return (now?.State.Status === 'paused') === (parts[2] === 'pause');
  }),
  reaching<Container>(post('containers/([^/]+)/rename'), container, (now, { request }) => {
    return now?.Name === `/${request.query.get('name')}`;
  }),
  altering<Container>(post('containers/([^/]+)/update'), container, ({ HostConfig }) => HostConfig),
  altering<Container>(
    post('networks/[^/]+/(?:dis)?connect'),
    ({ parts: [engine], request }) => `${engine}/containers/${named(sentFields(request).Container)}/json`,
    ({ NetworkSettings }) => Object.keys(NetworkSettings?.Networks ?? {}),
  ),
  reaching<{ Running: boolean; ExitCode: number | null }>(
    post('exec/([^/]+)/start'),
    ({ parts: [engine, id] }) => `${engine}/exec/${id}/json`,
    (now) => !now || now.Running || now.ExitCode !== null,
  ),
  altering<Identified>(
    post('(volumes|networks|secrets|configs|services)/create'),
    ({ parts: [engine, kind], request }) => `${engine}/${kind}/${named(sentFields(request).Name)}`,
    ({ Id, ID, Name }) => Id ?? ID ?? Name,
  ),
  altering<{ Spec: object; PreviousSpec?: object }>(
    post('((?:services|nodes|secrets|configs)/[^/]+)/update'),
    ({ parts: [engine, object] }) => `${engine}/${object}`,
    // Sending a service its own spec changes only the previous one.
    ({ Spec, PreviousSpec }) => [Spec, PreviousSpec],
  ),
  reaching(
    { methods: ['DELETE'], path: at('(containers|images|volumes|networks|secrets|configs|services|nodes)/(.+)') },
    ({ parts: [engine, kind = '', name] }) =>
      `${engine}/${kind}/${name}${/containers|images/.test(kind) ? '/json' : ''}`,
    (now) => !now,
  ),
  reaching<Identified>(
    post('images/([^/]+)/tag'),
    ({ parts: [engine], request: { query } }) => `${engine}/images/${query.get('repo')}:${query.get('tag')}/json`,
    (now, { parts: [, id] }) => now?.Id === id,
  ),
  // Docker ends a pull with its connection.
  repeatable(post('(images/create|build/prune|containers/[^/]+/exec)')),
  repeatable({ methods: ['PUT'], path: at('containers/[^/]+/archive') }),
];
