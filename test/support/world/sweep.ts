// Breaks one write at each of its requests, and checks where it ends.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { scratchDirectory } from '../client.ts';
import { describeState, seededWorld, worldOf } from './index.ts';
import { LINK_FAULTS, wiredServer } from './wired.ts';

export const FAULTS = [...Object.keys(LINK_FAULTS), 'kill before', 'kill after'];

const ONLY_READS = /\/(preview|test)(\?|$)|dryRun=/;
const isChange = ({ method, url }) => method !== 'GET' && !ONLY_READS.test(url);
/** Sending these again is how they are finished. */
const REPEATABLE =
  /\/(images\/create|build\/prune|archive|exec|snapshot|backup|resource_controls(\/\d+)?|registries\/\d+)$/;
const shapeOf = ({ method, path }) => `${method} ${path.replace(/[^/]*\d[^/]*/g, '_')}`;

const entriesIn = (folder) => readdirSync(folder, { recursive: true, withFileTypes: true });

/** The world and the state folder, as a power cut would leave them. Locks are folders. */
export function snapshot(world, stateDir) {
  const kept = entriesIn(stateDir).filter((each) => each.isFile() || each.name.endsWith('.lock'));
  const files = kept.map((each) => {
    const path = join(each.parentPath, each.name);
    return [relative(stateDir, path), each.isFile() ? readFileSync(path) : undefined];
  });
  return { state: JSON.stringify(world.state), files };
}

export function restore({ state, files }, stateDir) {
  for (const name of readdirSync(stateDir)) rmSync(join(stateDir, name), { recursive: true });
  for (const [name, content] of files) {
    const path = join(stateDir, name);
    mkdirSync(content ? dirname(path) : path, { recursive: true });
    if (content) writeFileSync(path, content);
    utimesSync(path, new Date(Date.now() - 60_000), new Date(Date.now() - 60_000));
  }
  return worldOf(JSON.parse(state));
}

/** Runs writes one after the other, each from a start of its own. */
export async function sweeper() {
  const stateDir = scratchDirectory();
  const server = await wiredServer(undefined, stateDir);

  /** `fault(index, pass)` takes the place of passing a request on. */
  async function run(start, work, fault = (_index, pass) => pass()) {
    server.world = restore(start, stateDir);
    const [requests, changes] = [[], []];
    server.intercept = (request, pass) =>
      fault(requests.push(request) - 1, () => {
        if (isChange(request) && !REPEATABLE.test(request.path)) changes.push(shapeOf(request));
        return pass();
      });
    const answer = await work();
    const litter = entriesIn(stateDir).filter(({ name }) => /\.(jsonl|lock|partial)$/.test(name));
    assert.deepEqual(litter, [], 'a journal or a lock is left');
    return { answer, requests, changes: changes.sort(), view: describeState(server.world.state) };
  }

  /** Undefined where nothing was on record, so that nothing was taken up. */
  async function finish() {
    if ((await server.resume()).length === 0) return undefined;
    const [, id] = /was cut off.*changes id=(\w+)/.exec((await server.call('guide')).all);
    return server.call('changes', { id });
  }

  /** The write's run without a fault, and the way to run it with one. */
  return async function prepare({ tool, args, before = [] }, version) {
    const seed = { state: JSON.stringify(seededWorld({ version }).state), files: [] };
    const { view: old } = await run(seed, async () => {
      for (const each of before) await server.call(each.tool, each.args);
    });
    const start = snapshot(server.world, stateDir);
    const write = () => server.call(tool, args);
    const clean = await run(start, write);
    const first = clean.requests.findIndex(isChange);

    async function withFault(name, at) {
      if (name in LINK_FAULTS)
        return run(start, write, (index, pass) => (index === at ? LINK_FAULTS[name](pass) : pass()));
      let cut;
      await run(start, write, (index, pass) => {
        if (index === at && name === 'kill before') cut = snapshot(server.world, stateDir);
        const reply = pass();
        if (index === at) cut ??= snapshot(server.world, stateDir);
        return reply;
      });
      if (!cut) return clean;
      // A lock that was taken before any change is left until it is wanted.
      const hasJournal = cut.files.some(([path]) => path.endsWith('.jsonl'));
      return run(hasJournal ? cut : { ...cut, files: cut.files.filter(([, content]) => content) }, finish);
    }

    async function check(name, at) {
      const { answer, view, changes } = await withFault(name, at);
      const isUntouched =
        answer === undefined ||
        (answer.isError &&
          answer.text !== clean.answer.text &&
          (at < first || /before its first change/.test(answer.text)));
      if (isUntouched) return assert.deepEqual(view, old, `it is not in the old state: ${answer?.all}`);
      // What a command printed cannot be read later.
      if (!/It was not run again/.test(answer.text)) assert.equal(answer.isError, clean.answer.isError, answer.all);
      assert.deepEqual(view, clean.view);
      if (name === 'drop the reply') assert.deepEqual(changes, clean.changes, 'a change was sent twice');
    }
    return { ...clean, first, check, steps: clean.requests.filter(isChange).map(shapeOf) };
  };
}
