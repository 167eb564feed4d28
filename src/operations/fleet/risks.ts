// One environment's risks: reads it as its platform needs, and runs the checks for them.
import { platformOf } from '../../health/environment.ts';
import { assessCluster } from './cluster-risks.ts';
import { assessDocker } from './docker-risks/assess.ts';
import type { Examination, Plan } from './examine.ts';
import type { Visit } from './sweep.ts';

export async function assess(visit: Visit, plan: Plan): Promise<Examination> {
  if (visit.isLive) return (platformOf(visit.environment) === 'docker' ? assessDocker : assessCluster)(visit, plan);
  visit.gaps.add('risks: not in a snapshot');
  return { things: [], findings: [] };
}
