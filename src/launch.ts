#!/usr/bin/env node
// The entry of dist/main.js. The switch affects only the modules that load after it.
import module from 'node:module';

// From Node 22 on, compiled code is kept between starts.
(module as { enableCompileCache?(): unknown }).enableCompileCache?.();
const [command, stage] = process.argv.slice(2);
if (command === '--guardian') await (await import('./cli/guardian.ts')).standBy(stage);
else await import('./main.ts');
