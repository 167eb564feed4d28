// Ways in from outside that lead nowhere.
import { portText } from '../../model/ports.ts';
import { some } from '../../output/format.ts';
import { type Check, type Finding, runChecks } from './finding.ts';
import { announcedBy, housemates, mentions, type Neighbourhood, obstacleAt } from './obstacles.ts';
import { type Party, settingsCall, startCall, unitOf } from './parties.ts';
import { PROXY_KINDS } from './routes.ts';

/** Docker counts a published port as exposed, so only what the program itself says can tell. */
const deadPort: Check<Party, Neighbourhood> = (party, around) => {
  const published = party.published.filter(({ protocol }) => protocol === 'tcp');
  if (!party.isUp || !party.isKnown || published.length === 0 || housemates(party, around).length > 1) return undefined;
  const announced = announcedBy(party, around);
  const isServed = (port: number): boolean => announced.some((each) => each.port === port) || mentions(party, port);
  // A port that it neither declares nor is started with may be that of an inner program.
  const meant = announced.filter(
    ({ port, isLocal }) => !isLocal && (party.ports.includes(port) || mentions(party, port)),
  );
  const isMissed = meant.length > 0 && !published.some(({ target }) => isServed(target));
  const isLocal = published.every(({ target }) => obstacleAt(party, target, around)?.kind === 'only local');
  if (!isMissed && !isLocal) return undefined;
  return {
    severity: 'warning',
    subject: party.subject,
    problem: 'its published port leads nowhere',
    evidence: [`publishes ${some(published.map(portText), 3)}`],
    cause: isLocal
      ? 'it listens only on 127.0.0.1 inside the container'
      : `it listens on ${some([...new Set(meant.map(({ port }) => String(port)))], 3)}`,
    next: settingsCall(party),
    replicaOf: unitOf(party),
  };
};

/** One that has failed has a finding of its own. */
function stoppedProxies({ parties }: Neighbourhood): Finding[] {
  return PROXY_KINDS.flatMap((kind): Finding | [] => {
    const proxies = parties.filter(kind.isProxy);
    const [proxy] = proxies;
    if (!proxy || proxies.some(({ isUp, isFaulty }) => isUp || isFaulty)) return [];
    const routed = parties.filter((each) => each.isUp && kind.routesTo(each).length > 0).map(({ subject }) => subject);
    if (routed.length === 0) return [];
    return {
      severity: 'warning',
      subject: proxy.subject,
      problem: 'the proxy is not running',
      evidence: [
        proxy.state,
        `routes to ${some(
          routed.map(({ name }) => name),
          3,
        )}`,
      ],
      cause: 'it was stopped, and its sites are down',
      involves: routed,
      next: startCall(proxy),
    };
  });
}

export const checkEntrances = (around: Neighbourhood): Finding[] => [
  ...runChecks([deadPort], around.parties, around),
  ...stoppedProxies(around),
];
