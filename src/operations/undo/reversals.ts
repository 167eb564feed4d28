// The kinds of thing that undo can put back, whichever tool changed them.
import type { Reversals } from '../../toolkit/undo/reversal.ts';
import { containers } from './containers.ts';
import { edgeStacks } from './edge-stacks.ts';
import { objects } from './objects.ts';
import { releases } from './releases.ts';
import { stacks } from './stacks.ts';
import { nodes, services } from './swarm.ts';

export const REVERSALS: Reversals = {
  container: containers,
  service: services,
  node: nodes,
  stack: stacks,
  'edge stack': edgeStacks,
  object: objects,
  release: releases,
};
