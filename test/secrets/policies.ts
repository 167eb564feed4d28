import type { Policy } from '../../src/secrets/mask.ts';

export const hidden: Policy = { expose: false, concealed: [], credentials: [] };
export const exposed: Policy = { ...hidden, expose: true };

/** How many cases each seeded test tries. Raise it for a longer search. */
export const SEEDS = Number(process.env.SEEDS ?? 100);
export const plain: Policy = { ...hidden, plain: true };
