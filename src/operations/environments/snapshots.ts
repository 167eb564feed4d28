// Having Portainer look at environments now. It answers 204 even for one that is down, so their state is read afterwards.

import pLimit from 'p-limit';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import { isEdge, platformOf } from '../../health/environment.ts';
import type { Environment } from '../../model/portainer.ts';
import { plural, tally } from '../../output/format.ts';
import { type Result, table } from '../../output/result.ts';
import { fetchEnvironments } from '../../portainer/environments.ts';
import { orMissing } from '../../portainer/failure.ts';
import { lock } from '../../toolkit/locks.ts';
import { environments } from '../../toolkit/nouns/built-in.ts';
import { pathOf } from '../../toolkit/nouns/noun.ts';
import { pick } from '../../toolkit/pick.ts';
import { NOTHING_TO_UNDO } from '../../toolkit/undo/trail.ts';
import { write } from '../../toolkit/write.ts';
import { environmentDescriber } from './rows.ts';

const SNAPSHOTS_AT_ONCE = 8;

const canBeAsked = (environment: Environment): boolean => !isEdge(environment) && platformOf(environment) !== 'azure';

export function takeSnapshots(ctx: Context, wanted: string | undefined): Promise<Result> {
  return write(ctx, {
    locks: [lock('snapshot', wanted ?? '')],
    resource: `the snapshot of ${wanted ?? 'every environment'}`,
    check: environments.listTool,
    read: () => environments.list(ctx),
    wayBack: () => NOTHING_TO_UNDO,
    plan(all) {
      const named = wanted ? [pick(all, wanted, environments)] : all;
      const asked = named.filter(canBeAsked);
      if (asked.length === 0) {
        refuse(
          'Portainer takes no snapshot of an edge or Azure environment on request.',
          'See the last one with environment_list.',
        );
      }
      if (asked.length < named.length)
        ctx.note(
          `Left out: ${plural(named.length - asked.length, 'edge or Azure environment')}, which Portainer cannot snapshot on request.`,
        );
      return asked;
    },
    async apply(asked) {
      await pLimit(SNAPSHOTS_AT_ONCE).map(asked, (each) => {
        ctx.progress(`taking a snapshot of ${each.Name}`);
        return orMissing(ctx.portainer.post(`${pathOf(environments, each)}/snapshot`, undefined));
      });
      return report(ctx, new Set(asked.map(({ Id }) => Id)));
    },
  });
}

async function report(ctx: Context, ids: ReadonlySet<number>): Promise<Result> {
  const [all, describe] = await Promise.all([fetchEnvironments(ctx), environmentDescriber(ctx)]);
  const rows = all
    .filter(({ Id }) => ids.has(Id))
    .map(describe)
    .map(({ name, health, last_contact, running, stopped, unhealthy, nodes }) => ({
      name,
      health,
      last_contact,
      running,
      stopped,
      unhealthy,
      nodes,
    }))
    .sort((a, b) => Number(a.health === 'up') - Number(b.health === 'up'));
  const failed = rows.some(({ health }) => health === 'down');
  return table(rows, {
    whenEmpty: 'The environment is gone.',
    failed,
    notes: [
      `${tally(rows.map(({ health }) => health))}.`,
      failed && 'One that is down keeps its old counts. Check that its host and agent are running.',
    ],
  });
}
