import * as z from 'zod';
import { fileChangeInputs } from '../../src/operations/stacks/inputs.ts';

/** Arguments as a handler receives them. */
export const parsed = (changes) => z.object(fileChangeInputs).parse(changes);
