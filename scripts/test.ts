// Finds and runs one suite: `offline`, `live` or `bench`. Further arguments keep only the files whose path holds one.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compileTests } from './compile-tests.ts';

const [suite, ...words] = process.argv.slice(2);

const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .map((file) => `test/${file.replaceAll('\\', '/')}`)
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
  .sort();
const tests = files.filter((file) => file.endsWith('.test.ts'));
const under = (folder: string): string[] => tests.filter((file) => file.startsWith(folder));

function node(...args: string[]): void {
  const { status } = spawnSync(process.execPath, args, { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
}

function runTests(chosen: readonly string[], atOnce: number, loader = ['--import', 'tsx']): void {
  if (chosen.length > 0) node(...loader, '--test', '--test-reporter=spec', `--test-concurrency=${atOnce}`, ...chosen);
}

if (suite === 'bench') {
  for (const file of files.filter((each) => each.endsWith('.bench.ts'))) node('--import', 'tsx', file);
} else if (suite === 'offline') {
  const compiled = await compileTests(
    tests.filter((file) => !file.startsWith('test/live/')),
    4,
  );
  runTests(
    compiled,
    5, // A test that fails may leave a write behind that waits for its link.
    ['--enable-source-maps', '--test-force-exit'],
  );
} else if (process.env.PORTAINER_TEST_URL) {
  // Host-wide tests would disturb any other, so they run alone. The last one counts the calls of all.
  const hostWide = under('test/live/host-wide/');
  const last = under('test/live/every-tool');
  const folder = mkdtempSync(join(tmpdir(), 'portainer-mcp-'));
  if (words.length === 0) process.env.PORTAINER_TEST_CALLS = join(folder, 'calls');
  runTests(
    under('test/live/').filter((file) => !hostWide.includes(file) && !last.includes(file)),
    2,
  );
  runTests(hostWide, 1);
  runTests(last, 1);
  rmSync(folder, { recursive: true });
} else {
  console.log('The live suite was skipped: set PORTAINER_TEST_URL and PORTAINER_TEST_API_KEY to run it.');
}
