// Breaks one write at each of its requests, and checks where it ends.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { scratchDirectory } from '../client.ts';
import { describeState, seededWorld, worldOf } from './index.ts';
import { LINK_FAULTS, wiredServer } from './wired.ts';

const ONLY_READS = /\/(preview|test)(\?|$)|dryRun=/;
export const isChange = ({ method, url }) => !['GET', 'HEAD'].includes(method) && !ONLY_READS.test(url);
/** Sending these again is how they are finished. A PUT of a record is sent again only if it has changed nothing. */
const REPEATABLE =
  /\/(images\/create|build\/prune|archive|exec|snapshot|logs|backup|resource_controls(\/\d+)?|(registries|endpoint_groups|sources)\/\d+)$/;
const shapeOf = ({ method, path }) => `${method} ${path.replace(/[^/]*\d[^/]*/g, '_')}`;

/** A plan may pull it, to measure. */
function withoutHelperImage(view) {
  for (const { images } of Object.values(view.hosts))
    for (const build of Object.keys(images)) if (build.startsWith('curlimages/')) delete images[build];
  return view;
}

const keptIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).filter(
    (each) => each.isFile() || each.name.endsWith('.lock'),
  );

/** The world and the state folder, as a power cut would leave them. Locks are folders. */
export function snapshot(world, stateDir) {
  try {
    const files = keptIn(stateDir).map((each) => {
      const path = join(each.parentPath, each.name);
      return [relative(stateDir, path), each.isFile() ? readFileSync(path) : undefined];
    });
    return { state: JSON.stringify(world.state), files };
  } catch (error) {
    // A write that runs beside this one has just renamed a file.
    if (error.code === 'ENOENT') return snapshot(world, stateDir);
    throw error;
  }
}

export function restore({ state, files }, stateDir) {
  for (const each of keptIn(stateDir)) rmSync(join(each.parentPath, each.name), { recursive: true });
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
      fault(
        requests.push(request) - 1,
        () => {
          // A helper that packs only reads, and a file's commands are made to be repeated.
          const isPacking =
            request.path.includes('/exec/') && /tar -c|sha256sum/.test(JSON.stringify(server.world.state.hosts));
          if (isChange(request) && !REPEATABLE.test(request.path) && !isPacking) changes.push(shapeOf(request));
          return pass();
        },
        request,
      );
    const answer = await work();
    const litter = keptIn(stateDir).filter(({ name }) => /\.(jsonl|lock|partial)$/.test(name));
    assert.deepEqual(litter, [], 'a journal or a lock is left');
    return { answer, requests, changes: changes.sort(), view: withoutHelperImage(describeState(server.world.state)) };
  }

  /** Undefined where nothing was on record, so that nothing was taken up. */
  async function finish() {
    if ((await server.resume()).length === 0) return undefined;
    const [, id] = /was cut off.*changes id=(\w+)/.exec((await server.call('guide')).all);
    return server.call('changes', { id });
  }

  /** The write's run without a fault, and the ways to check it with some. */
  return async function prepare({ tool, args, before = [] }, version) {
    server.world = restore({ state: JSON.stringify(seededWorld({ version }).state), files: [] }, stateDir);
    server.intercept = (_request, pass) => pass();
    for (const each of before) await server.call(each.tool, each.args);
    const start = snapshot(server.world, stateDir);
    const write = () => server.call(tool, args);
    const clean = await run(start, write);
    let old;
    const oldView = () => (old ??= withoutHelperImage(describeState(JSON.parse(start.state))));

    function assertEnded({ answer, view }) {
      if (answer === undefined || /before its first change/.test(answer.text))
        return assert.deepEqual(view, oldView(), `it is not in the old state: ${answer?.all}`);
      // What a command printed cannot be read later.
      if (!/It was not run again/.test(answer.text)) assert.equal(answer.isError, clean.answer.isError, answer.all);
      assert.deepEqual(view, clean.view);
    }

    return {
      ...clean,
      steps: clean.requests.filter(isChange).map(shapeOf),
      isChanged: () => !isDeepStrictEqual(clean.view, oldView()),

      /** `faultAt(index, request)` names a link fault, or none. */
      async breakLink(faultAt) {
        const faults = [];
        const ended = await run(start, write, (index, pass, request) => {
          const name = faultAt(index, request);
          faults.push(name);
          return name ? LINK_FAULTS[name](pass) : pass();
        });
        assertEnded(ended);
        const count = (changes, shape) => changes.filter((each) => each === shape).length;
        for (const shape of ended.changes)
          assert.ok(count(ended.changes, shape) <= count(clean.changes, shape), `${shape} was sent twice`);
      },

      /** Cuts the power at each moment that `isWanted(moment, index, request)` picks, and returns how many those were. */
      async kill(isWanted) {
        const cuts = [];
        await run(start, write, (index, pass, request) => {
          const cut = (moment) =>
            isWanted(moment, index, request) &&
            cuts.push([`killed ${moment} ${request.method} ${request.url}`, snapshot(server.world, stateDir)]);
          cut('before');
          const reply = pass();
          cut('after');
          return reply;
        });
        for (const [when, { state, files }] of cuts) {
          // A lock that was taken before any change stays until a server starts or wants it.
          const hasJournal = files.some(([path]) => path.endsWith('.jsonl'));
          const left = { state, files: files.filter(([, content]) => hasJournal || content) };
          await run(left, finish)
            .then(assertEnded)
            .catch((error) => assert.fail(`${when}: ${error.message}`));
        }
        return cuts.length;
      },
    };
  };
}
