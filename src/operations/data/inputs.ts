import * as z from 'zod';
import { flag } from '../../tool/inputs.ts';
import { DATA_CHOICES } from './decide.ts';

export const WHEN_ASKED = 'Only if asked for';

export const dataChoice = z.enum(DATA_CHOICES).optional().describe(WHEN_ASKED);
export const dataOrRestore = z.enum(['restore', ...DATA_CHOICES]).optional();
export const discardChoice = z.enum(['discard']).optional().describe(WHEN_ASKED);
export const backupChoice = flag.describe('Default: automatic');
