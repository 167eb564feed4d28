import { readFileSync, writeFileSync } from 'node:fs';
import { seededWorld } from './support/world/index.ts';

for (const n of ['container-update', 'stack-update']) {
  const p = `test/fixtures/journal-v1/${n}.json`;
  const t = readFileSync(p, 'utf8');
  const j = JSON.parse(t);
  const s = JSON.parse(j.state);
  s.cluster = seededWorld().state.cluster;
  j.state = JSON.stringify(s);
  writeFileSync(p, JSON.stringify(j) + '\n');
}
