#!/usr/bin/env node
// The entry of dist/main.js. These two switches affect only the modules that load after them.
import module from 'node:module';

process.setSourceMapsEnabled(true);
// From Node 22 on, compiled code is kept between starts.
(module as { enableCompileCache?(): unknown }).enableCompileCache?.();
await import('./main.ts');
