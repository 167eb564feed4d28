import { groupBy } from '../../../base/collections.ts';
import { type DockerRisk, dockerRisks, type Exposure, NOTABLE_LOG } from '../../../health/checks/docker-risks.ts';
import type { Finding, Subject } from '../../../health/checks/finding.ts';
import { unitOf } from '../../../health/checks/parties.ts';
import { RISK } from '../../../health/checks/risk.ts';
import { some } from '../../../output/format.ts';
import { largestLogsNote } from '../../../toolkit/logs/size.ts';
import { engineThings, readEngine } from '../docker.ts';
import type { Examination, Plan } from '../examine.ts';
import { stackThing } from '../stacks.ts';
import type { Visit } from '../sweep.ts';
import { nameFit } from '../thing.ts';
import { readExposures } from './exposures.ts';
import { Fixes } from './fixes.ts';

/** Docker limits no log by default, so a row for every stack would bury the other risks. */
const MOST_SMALL_LOGS = 3;

const isSmallLog = ({ of, fix }: DockerRisk): boolean =>
  fix.kind === 'set' && fix.key === 'logging' && (of.logBytes ?? 0) < NOTABLE_LOG;

export async function assessDocker(visit: Visit, { name, closeLooks, stacks: records }: Plan): Promise<Examination> {
  const engine = await readEngine(visit, {
    choose: (listed) => closeLooks.choose(visit, listed),
    keepsWhole: true,
    takesTasks: true,
  });
  const things = engineThings(engine);
  const isClose = closeLooks.isGiven(
    visit,
    things.map(({ subject }) => subject),
  );
  const isAsked = (subject: Subject): boolean => name === undefined || nameFit(subject, name) > 0;
  const [exposures, stacks] = await Promise.all([
    readExposures(visit, engine, (subject) => isClose && isAsked(subject)),
    records.factsOn(visit, { engine, findings: [], name }),
  ]);
  const asked = exposures.filter(({ subject }) => isAsked(subject));
  noteLargestLogs(visit, asked);
  const fixes = new Fixes(visit, engine, stacks);
  const groups = folded(dockerRisks(asked));
  const smallLogs = name === undefined ? groups.filter(([risk]) => isSmallLog(risk)) : [];
  const unlisted = new Set(smallLogs.length > MOST_SMALL_LOGS ? smallLogs.slice(1) : []);
  const unlistedNames = [...new Set([...unlisted].flat().map(({ of: { subject } }) => subject.stack ?? subject.name))];
  const findings = groups
    .filter((group) => !unlisted.has(group))
    .map(async (group): Promise<Finding> => {
      const [{ of, fix, first, ...risk }, ...others] = group;
      const names = others.map((each) => each.of.subject.service ?? each.of.subject.name);
      const advice = await fixes.adviceFor(of, fix, of.subject.stack ? names : []);
      return {
        ...risk,
        subject: of.subject,
        evidence: [
          ...risk.evidence,
          names.length > 0 && `also ${some(names)}${of.subject.stack ? '' : ': name one for its fix'}`,
          unlisted.size > 0 &&
            group === smallLogs[0] &&
            `likewise, each with a fix of its own: ${some(unlistedNames, 30)}`,
        ],
        involves: others.map((each) => each.of.subject),
        first: [first, advice.first].filter(Boolean).join(' ') || undefined,
        next: advice.next,
      };
    });
  return { things: [...things, ...stacks.map(stackThing)], findings: await Promise.all(findings) };
}

/** Replicas count once. A missing setting that many share is one row for each stack, and for logs one for all outside any. */
function folded(risks: readonly DockerRisk[]): [DockerRisk, ...DockerRisk[]][] {
  const distinct = groupBy(risks, ({ of, problem, fix }) =>
    JSON.stringify([unitOf(of), fix.kind === 'set' ? fix : [problem, fix]]),
  );
  const firsts = [...distinct.values()].flatMap(([first]) => first ?? []);
  const groups = groupBy(firsts, (risk) => {
    const { of, problem, fix, severity } = risk;
    if (of.isPortainer) return risk;
    const isCommon =
      severity === RISK.low &&
      fix.kind === 'set' &&
      (of.subject.stack || (fix.key === 'logging' && of.subject.kind === 'container'));
    return isCommon && !(fix.key === 'logging' && (of.logBytes ?? 0) >= NOTABLE_LOG)
      ? `${of.subject.stack} ${problem}`
      : risk;
  });
  return [...groups.values()] as [DockerRisk, ...DockerRisk[]][];
}

function noteLargestLogs({ ctx, environment }: Visit, exposures: readonly Exposure[]): void {
  const sizes = exposures.map(({ subject, logBytes }) => ({ name: subject.name, logBytes }));
  const note = largestLogsNote(environment.Name, sizes);
  if (note) ctx.note(note);
}
