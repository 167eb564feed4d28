// A request about many environments. The edge devices are played by plain HTTP requests.
import assert from 'node:assert/strict';
import { checkIn, makeDevice } from '../../support/edge.ts';
import { api, edge, eventually } from '../../support/live.ts';
import { assertFacts } from './conversation.ts';
import { named } from './homelab.ts';

const recordOf = ({ Id }) => api('GET', `/endpoints/${Id}?excludeSnapshot=true`);

const down = {
  request: 'Which environments are down?',
  skip: !edge && 'there is no edge environment',
  async plant(t) {
    const shops = [];
    for (let number = 10; number < 30; number++) shops.push(await makeDevice(t.after, named(`shop-${number}`)));
    const [silent, unborn, up] = [shops.slice(0, 3), shops.slice(3, 5), shops.slice(5)];
    for (const shop of silent) await checkIn(shop);
    return { silent, unborn, up };
  },
  async prepare(_, { silent, up }) {
    await eventually(async () => assert.ok(!(await recordOf(silent.at(-1))).Heartbeat, 'it still beats'));
    for (const shop of up) await checkIn(shop);
  },
  ours: ({ call }) => call('environment_list', { select: "[?health!='up'].[name,health,last_contact]" }),
  official: ({ call }) =>
    call('EndpointList', {
      select:
        '{total:length(@),bad:[?Status==`2`||(Type==`4`||Type==`7`)&&!Heartbeat].[Name,LastCheckInDate,Snapshots[0].Time]}',
    }),
  async check({ replies, silent, unborn, up }) {
    const { length } = await api('GET', '/endpoints?excludeSnapshots=true');
    assertFacts(replies, `${length} environments|"total": ${length}`);
    for (const shop of silent)
      assertFacts(replies, `${shop.Name}", ?("down","\\d+[sm]|${(await recordOf(shop)).LastCheckInDate})`);
    for (const { Name } of unborn) assertFacts(replies, `${Name}", ?("never|0,)`);
    for (const { Name } of up) assert.ok(!replies.includes(Name), Name);
  },
};

export const fleetTasks = [down];
