// Everyday requests that both servers get right, scripted against one real Portainer: calls and tokens for each.
// - The script plants a homelab of 50 containers, edge devices and Kubernetes workloads, and removes them afterwards.
// - Each request is a new conversation. Both servers are told the same names; an id has to be looked up.
// - The official server gets its best case: no guide, filters and a hand-written `select` wherever they help, names in
//   place of long ids, no wrong turn. Of a poll for readiness, only the read that shows the outcome counts.
// - Ours is called plainly, with one `sort` and `limit` (the top ten by memory) and one `select` (environments that are not up).
// - Tokens are o200k, of each call's tool name, JSON arguments and reply text. Tool lists are counted elsewhere.
// - Every outcome is asserted: facts in the replies, and state through Portainer's own API. A failed row adds nothing.
// - A second set has data, files and history. Where the official server falls short there, a line says how.
// Words on the command line choose requests or a set. Those that touch only their own things then run anywhere.
// PORTAINER_BENCH_TRANSCRIPT=1 prints every counted call.
import { assertNoLeak } from '../support/client.ts';
import { API_KEY, hostWide, live, PORTAINER_URL } from '../support/live.ts';
import { TOOLBOX } from '../support/live-files.ts';
import { OFFICIAL, OURS, overStdio } from './servers.ts';
import { changes } from './tasks/changes.ts';
import { clusterTasks } from './tasks/cluster.ts';
import { conversation } from './tasks/conversation.ts';
import { dataTasks } from './tasks/data.ts';
import { fleetTasks } from './tasks/fleet.ts';
import { plantHomelab } from './tasks/homelab.ts';
import { questions } from './tasks/questions.ts';
import { repairTasks } from './tasks/repairs.ts';
import { printResults } from './tasks/results.ts';
import { allOf, scope } from './tasks/scope.ts';

const words = process.argv.slice(2);
const SETS = [
  {
    title: 'Everyday requests',
    tasks: [...questions, ...changes, ...fleetTasks, ...clusterTasks],
    least: { calls: { total: 5 }, tokens: { total: 3, median: 2 } },
  },
  {
    title: 'Data, files and history',
    tasks: [...dataTasks, ...repairTasks],
    least: { calls: { total: 8 }, tokens: { total: 4 } },
  },
];
const sets = SETS.map((set) => ({
  ...set,
  tasks: set.tasks.filter(
    ({ request }) => words.length === 0 || words.some((word) => request.includes(word) || set.title.includes(word)),
  ),
})).filter(({ tasks }) => tasks.length > 0);
const chosen = sets.flatMap(({ tasks }) => tasks);

/** Plays one request against one server, from a fresh starting state, and returns the calls that it took. */
async function play(task, planted, { name, session }, turn) {
  const own = scope();
  try {
    const state = { ...planted, ...(await task.prepare?.(own, planted, turn)) };
    const talk = conversation(session, `${name}: ${task.request}`);
    const conclusion = await task[name](talk, state);
    const replies = talk.calls.map(({ reply }) => reply).join('\n');
    if (name === OURS.name) assertNoLeak(replies);
    await task.check({ ...state, replies, conclusion }, own);
    return talk.calls;
  } finally {
    await own.end();
  }
}

async function run(tasks, least, lab) {
  const settings = {
    PORTAINER_URL,
    PORTAINER_API_KEY: API_KEY,
    PORTAINER_MCP_HELPER_IMAGE: TOOLBOX,
    PORTAINER_MCP_DISABLE_GUIDANCE_GATE: '1',
  };
  const start = async (server) => {
    const session = await overStdio(server, settings);
    lab.after(session.close);
    return { name: server.name, session };
  };
  const [servers, planted] = await allOf([
    allOf([OURS, OFFICIAL].filter(Boolean).map(start)),
    allOf(tasks.map((task) => task.plant?.(lab))),
    plantHomelab(lab, new Set(tasks.flatMap(({ stacks }) => stacks ?? []))),
  ]);
  const rows = [];
  for (const [index, task] of tasks.entries()) {
    try {
      const row = { request: task.request, officialLacks: task.officialLacks };
      for (const [turn, server] of servers.entries()) row[server.name] = await play(task, planted[index], server, turn);
      rows.push(row);
    } catch (error) {
      console.log(`FAILED: ${task.request}\n${error.stack}`);
      process.exitCode = 1;
    }
  }
  if (rows.length > 0) printResults(rows, least);
}

const skipped = (words.length === 0 || chosen.some((task) => task.isHostWide) ? hostWide : live).skip;
if (skipped) {
  console.log(`The task benchmark was skipped: ${skipped}.`);
} else if (chosen.length === 0) {
  console.log(`No request holds ${words.join(' or ')}.`);
  process.exitCode = 1;
} else {
  if (!OFFICIAL) console.log('The official server is not installed, so ours is reported alone.');
  for (const { title, tasks, least } of sets) {
    console.log(`\n## ${title}\n`);
    for (const { request, skip } of tasks) if (skip) console.log(`Left out, since ${skip}: ${request}`);
    const [lab, playable] = [scope(), tasks.filter(({ skip }) => !skip)];
    await run(playable, least, lab).finally(lab.end);
  }
}
