// One environment's risks: reads it as its platform needs, and runs the checks for them.
import { platformOf } from '../../health/environment.ts';
import { engineThings, readEngine } from './docker.ts';
import type { Examination, Plan } from './examine.ts';
import type { Visit } from './sweep.ts';

export async function assess(visit: Visit, plan: Plan): Promise<Examination> {
  if (visit.isLive) return (platformOf(visit.environment) === 'docker' ? assessDocker : assessCluster)(visit, plan);
  visit.gaps.add('risks: not in a snapshot');
  return { things: [], findings: [] };
}

async function assessDocker(visit: Visit, _plan: Plan): Promise<Examination> {
  visit.gaps.add('risks on Docker: not checked');
  return { things: engineThings(await readEngine(visit, { choose: () => () => false })), findings: [] };
}

async function assessCluster(visit: Visit, _plan: Plan): Promise<Examination> {
  visit.gaps.add('risks on Kubernetes: not checked');
  return { things: [], findings: [] };
}
