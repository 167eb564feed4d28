// One change to a web service, made by stack_update and by Compose itself.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { STEADY_MS } from '../../../src/toolkit/waiting/outcome.ts';
import { scratchDirectory } from '../../support/client.ts';
import { eventually, IMAGE, socket, uniqueName } from '../../support/live.ts';
import { compose } from '../../support/live-from.ts';
import { testStack, unusedPort } from '../../support/stacks.ts';
import { median, report, timed } from '../measure.ts';
import { composeOf } from '../tasks/homelab.ts';
import { scope } from '../tasks/scope.ts';

// The page names the release, and a mark that is made once for each volume.
const SERVE = `mkdir -p /data; [ -e /data/mark ] || hostname > /data/mark
echo $$RELEASE $$(cat /data/mark) > /tmp/index.html; exec httpd -f -h /tmp`;
const healthcheck = { test: 'wget -qO- 127.0.0.1', interval: '500ms', retries: 20 };

function fileOf(port, RELEASE, more) {
  const base = { image: IMAGE, init: true, restart: 'unless-stopped' };
  const web = { ...base, command: ['sh', '-c', SERVE], ports: [`${port}:80`], environment: { RELEASE }, ...more };
  return composeOf({ web, db: { ...base, command: 'sleep 3600' } });
}

const pageAt = (port) =>
  new Promise((resolve, reject) => {
    const options = { agent: false, signal: AbortSignal.timeout(1000) };
    get(`http://127.0.0.1:${port}`, options, (reply) => resolve(text(reply))).on('error', reject);
  }).then((page) => page.trim().split(' '));

/** Each side starts the service at the release `r0`, and returns the way to take it to another. */
const SIDES = {
  async ours(t, mcp, file) {
    const { target } = testStack(t, socket, 'update');
    await mcp.ok('stack_deploy', { ...target, content: file('r0') });
    return (release) => mcp.ok('stack_update', { ...target, set_env: [`RELEASE=${release}`], backup: false });
  },
  async compose(t, _, file) {
    const [folder, project] = [scratchDirectory(), uniqueName('update')];
    const up = (release) => {
      writeFileSync(join(folder, 'compose.yaml'), file(release));
      return compose(folder, project, 'up', '-d', '--wait');
    };
    t.after(() => compose(folder, project, 'down', '-v'));
    await up('r0');
    return up;
  },
};

async function change({ port, update }, release) {
  const [, mark] = await eventually(() => pageAt(port));
  let [lastOld, firstNew] = [performance.now()];
  const probing = setInterval(async () => {
    const [served] = await pageAt(port).catch(() => []);
    if (served === release) firstNew ??= performance.now();
    else if (served) lastOld = performance.now();
  }, 10);
  try {
    const ms = await timed(() => update(release));
    await eventually(async () => assert.ok(firstNew, 'no new answer'));
    assert.deepEqual(await eventually(() => pageAt(port)), [release, mark]);
    return { ms, down: firstNew - lastOld };
  } finally {
    clearInterval(probing);
  }
}

/** `plantings` times, both sides start afresh and take `rounds` changes. */
async function compare(mcp, more, { plantings = 1, rounds = 1, steadyMs = 0 }) {
  const runs = { ours: [], compose: [] };
  for (let planting = 0; planting < plantings; planting++) {
    const [t, first] = [scope(), unusedPort()];
    try {
      const sides = [];
      for (const [name, plant] of Object.entries(SIDES)) {
        const port = first + sides.length;
        sides.push({ name, port, update: await plant(t, mcp, (release) => fileOf(port, release, more)) });
      }
      for (let round = 1; round <= rounds; round++)
        for (const side of (planting + round) % 2 ? sides : sides.toReversed())
          runs[side.name].push(await change(side, `r${round}`));
    } finally {
      await t.end();
    }
  }
  const [ours, theirs] = Object.values(runs).map((all) => ({
    ms: median(all.map(({ ms }) => ms)),
    down: median(all.map(({ down }) => down)),
  }));
  report('stack_update', ours.ms, 'ms');
  report('docker compose', theirs.ms, 'ms');
  const aside = steadyMs > 0 ? `, our ${steadyMs / 1000} s of watching aside` : '';
  report(`longer by${aside}`, Math.round(ours.ms - steadyMs - theirs.ms), 'ms', { most: 1500 });
  report('down with stack_update', ours.down, 'ms');
  report('down with docker compose', theirs.down, 'ms');
  report('down', ours.down / theirs.down, '× as long', { most: 1.2 });
}

export const besideCompose = [
  ['An update with a health check', { healthcheck, volumes: ['data:/data'] }, { rounds: 5 }],
  ['An update without a health check', { volumes: ['data:/data'] }, { rounds: 3, steadyMs: STEADY_MS }],
  // Only the first update has to name the volume in the file.
  ['An update with an anonymous volume', { healthcheck, volumes: ['/data'] }, { plantings: 3 }],
].map(([name, more, options]) => ({ name, measure: (_, mcp) => compare(mcp, more, options) }));
