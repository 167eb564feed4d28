/** Goes at the top of each file of a bundle, since libraries written as CommonJS expect these two. */
export const COMMON_JS = `import { createRequire } from 'node:module';
const require = createRequire(import.meta.url), __filename = import.meta.filename;`;
