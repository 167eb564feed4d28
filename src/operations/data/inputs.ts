import * as z from 'zod';
import { DATA_CHOICES } from './decide.ts';

export const dataChoice = z.enum(DATA_CHOICES).optional().describe('Only when a refusal asks for it');
