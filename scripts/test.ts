// Finds and runs one suite: `offline`, `live` or `bench`. Further arguments keep only the files whose path holds one.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';

const [suite, ...words] = process.argv.slice(2);

const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .map((file) => `test/${file.replaceAll('\\', '/')}`)
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
  .sort();
const tests = files.filter((file) => file.endsWith('.test.ts'));
const under = (folder: string): string[] => tests.filter((file) => file.startsWith(folder));

function node(...args: string[]): void {
  const { status } = spawnSync(process.execPath, ['--import', 'tsx', ...args], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
}

function runTests(chosen: readonly string[], atOnce: number): void {
  if (chosen.length > 0) node('--test', '--test-reporter=spec', `--test-concurrency=${atOnce}`, ...chosen);
}

if (suite === 'bench') {
  for (const file of files.filter((each) => each.endsWith('.bench.ts'))) node(file);
} else if (suite === 'offline') {
  runTests(
    tests.filter((file) => !file.startsWith('test/live/')),
    4,
  );
} else if (process.env.PORTAINER_TEST_URL) {
  // Host-wide tests would disturb any other, so they run last and alone.
  const hostWide = under('test/live/host-wide/');
  runTests(
    under('test/live/').filter((file) => !hostWide.includes(file)),
    3,
  );
  runTests(hostWide, 1);
} else {
  console.log('The live suite was skipped: set PORTAINER_TEST_URL and PORTAINER_TEST_API_KEY to run it.');
}
