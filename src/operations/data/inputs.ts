import * as z from 'zod';
import { flag } from '../../tool/inputs.ts';
import { DATA_CHOICES } from './decide.ts';

const WHEN_ASKED = 'Only when a refusal asks for it';

export const dataChoice = z.enum(DATA_CHOICES).optional().describe(WHEN_ASKED);
export const discardChoice = z.enum(['discard']).optional().describe(WHEN_ASKED);
export const backupChoice = flag.describe('Data is backed up before an image changes; true insists, false skips');
