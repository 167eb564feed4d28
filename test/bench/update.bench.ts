// How long writes take through stdio, on a real Portainer whose socket environment `docker compose` also reaches.
// - The same file is deployed as a stack and as a Compose project. Each round changes one variable of its web service,
//   with stack_update and with `docker compose up -d --wait`, and the two take turns in going first. Figures are medians.
// - The service is asked every 10 ms meanwhile. It is down from its last old answer to its first new one, which must
//   still hold the data.
// - Then calls find what they wait for already settled. Words on the command line choose cases.
import { IMAGE, live, pullImage, socket, startLive } from '../support/live.ts';
import { needsCompose } from '../support/live-from.ts';
import { scope } from './tasks/scope.ts';
import { besideCompose } from './update/beside-compose.ts';
import { settled } from './update/settled.ts';

const skipped = live.skip || needsCompose.skip;
if (skipped) {
  console.log(`Updates are not measured: ${skipped}.`);
  process.exit();
}

const words = process.argv.slice(2);
const mcp = await startLive();
await pullImage(socket, IMAGE);
for (const { name, skip, measure } of [...besideCompose, ...settled]) {
  if (words.length > 0 && !words.some((word) => name.includes(word))) continue;
  console.log(`\n${name}${skip ? ` is left out, since ${skip}` : ''}`);
  const own = scope();
  if (!skip) await measure(own, mcp).finally(own.end);
}
await mcp.close();
