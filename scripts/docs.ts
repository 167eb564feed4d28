import { writeFileSync } from 'node:fs';
import { toolReference } from './reference.ts';

writeFileSync('docs/tools.md', toolReference());
