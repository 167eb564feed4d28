import { Refusal } from '../../src/base/errors.ts';
import { applyChanges } from '../../src/compose/changes.ts';
import { checkSource } from '../../src/compose/check.ts';
import { parsed } from './parsed.ts';

const policy = { expose: false, concealed: [], credentials: [] };

export const source = (file, variables = {}, more = {}) => ({
  type: 'compose',
  file,
  variables: Object.entries(variables).map(([name, value]) => ({ name, value })),
  ...more,
});

/** A file whose service `web` has these lines, the first on line 4. `rest` follows it. */
export const web = (lines, rest = '') => `services:\n  web:\n    image: x\n${lines.replace(/^/gm, '    ')}\n${rest}`;

export const change = (stored, changes) => applyChanges(stored, parsed(changes), policy);

/** The refusal's message, or "passes". */
export function verdict(checked, options = {}) {
  try {
    checkSource(checked, options);
    return 'passes';
  } catch (error) {
    if (!(error instanceof Refusal) || error.message.includes('CANARY')) throw error;
    return error.message;
  }
}
