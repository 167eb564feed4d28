import * as z from 'zod';
import { assignments, names, optional, variables } from '../../tool/inputs.ts';

/** The arguments that `applyChanges` takes, for any tool that changes a Compose file or a manifest. */
export const fileChangeInputs = {
  set_env: variables,
  unset_env: names,
  images: assignments.describe('service=image:tag'),
  edits: z.array(z.object({ find: z.string(), replace: z.string() })).optional(),
  content: optional,
  services: names,
};

/** For `restoresMasks`: the arguments in which `applyChanges` takes a mask for the stored value. */
export const MASKED_INPUTS = ['content', 'edits', 'set_env'];
