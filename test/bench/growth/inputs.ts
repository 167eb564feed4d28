// Each input has a `size`, `grow(world, n)`, which puts n of it into a seeded world and may give routes to replace, and
// `calls(n)`, which are made in turn and must succeed. `earlier(n)` are calls that only fill the server's history.
import { ADMIN } from './admin.ts';
import { CLUSTER } from './cluster.ts';
import { DOCKER } from './docker.ts';
import { STACKS } from './stacks.ts';

export const INPUTS = { ...DOCKER, ...STACKS, ...CLUSTER, ...ADMIN };

export const NOT_TIMED = {
  guide: 'whose text is fixed',
  backup: 'which passes one stream on to a file',
  activity_list: 'which needs Business Edition',
};
