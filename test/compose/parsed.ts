import * as z from 'zod';
import { fileChangeInputs } from '../../src/compose/inputs.ts';

/** Arguments as a handler receives them. */
export const parsed = (changes) => z.object(fileChangeInputs).parse(changes);
