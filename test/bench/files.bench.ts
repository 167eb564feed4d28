// A log of 2 GB and a folder of 100,000 files in a volume, through stdio, on a real Portainer. Each figure is one call to
// a fresh server, whose memory is its peak.
import { live, socket, startLive } from '../support/live.ts';
import { filesHost } from '../support/live-files.ts';
import { busyTime, memory, report, timed } from './measure.ts';

if (live.skip) {
  console.log(`Files are not measured: ${live.skip}.`);
  process.exit();
}

const LINE = '2027-01-01T00:00:00Z GET /some/path/index.html 200 1234 Mozilla/5.0 (X11; Linux)';
const cleanUps = [];
const host = filesHost({ after: (step) => cleanUps.push(step) }, socket);

async function measure(name, args, expected) {
  const mcp = await startLive();
  const before = busyTime(mcp.pid);
  const ms = await timed(async () => {
    const { all } = await mcp.ok('file_read', args);
    if (!expected.test(all)) throw new Error(`${name} gave ${all.slice(-400)}`);
  });
  report(name, ms / 1000, 's');
  report('  our processor time', (busyTime(mcp.pid) - before) / 1000, 's');
  report('  our peak memory', memory(mcp.pid).peak, 'MiB');
  await mcp.close();
}

try {
  const { Name } = await host.volume();
  const box = await host.container(
    `cd /v; echo small > small; yes '${LINE}' | head -n 123457 > part; for n in $(seq 200); do cat part; done > log
    echo 'the needle' >> log; mkdir many; cd many; seq -w 100000 | xargs touch`,
    { HostConfig: { Binds: [`${Name}:/v`] } },
  );
  await measure('a small file', box.at('/v/small'), /^small/);
  await measure('2 GB, its start', box.at('/v/log'), /Lines 1-100\b/);
  await measure('2 GB, tail', box.at('/v/log', { tail: 100 }), /the needle/);
  await measure('2 GB, lines from the middle', box.at('/v/log', { offset: 12_000_000 }), /Lines 12000001-/);
  await measure('2 GB, a search that matches the last line', box.at('/v/log', { search: 'needle' }), /\d+: the needle/);
  await measure('100,000 files', box.at('/v/many'), /1-100 of 100000/);
  await box.send('stop');
  await measure('2 GB, tail, container stopped', box.at('/v/log', { tail: 100 }), /the needle/);
  await measure('100,000 files, container stopped', box.at('/v/many'), /1-100 of 100000/);
} finally {
  for (const step of cleanUps) await step();
}
