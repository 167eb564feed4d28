import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { api, eventually, IMAGE, live, socket, standardUser, startLive, uniqueName } from '../support/live.ts';
import { needsSwarm } from '../support/live-docker.ts';

describe("a standard user's own stack", { skip: live.skip || needsSwarm.skip }, () => {
  it('is shared with their team, and deleted without a promise that cannot be kept', async (t) => {
    const [user, stack, team] = [await standardUser(t), uniqueName('own'), uniqueName('team')];
    const { Id: TeamID } = await api('POST', '/teams', { Name: team });
    t.after(() => api('DELETE', `/teams/${TeamID}`));
    await api('POST', '/team_memberships', { UserID: user.Id, TeamID, Role: 2 });
    const mcp = await startLive({ PORTAINER_API_KEY: user.apiKey });
    t.after(() => mcp.close());
    const { Id, Name: environment } = socket;
    const { UserAccessPolicies } = await api('GET', `/endpoints/${Id}`);
    await api('PUT', `/endpoints/${Id}`, { UserAccessPolicies: { ...UserAccessPolicies, [user.Id]: { RoleId: 0 } } });
    const StackFileContent = `services:\n  app: { image: "${IMAGE}", init: true, command: sleep 3600, network_mode: none }\n`;
    const at = `?endpointId=${Id}`;
    const body = { Name: stack, StackFileContent };
    const made = await api('POST', `/stacks/create/standalone/string${at}`, body, { 'x-api-key': user.apiKey });
    t.after(() => api('DELETE', `/stacks/${made.Id}${at}`).catch(() => {}));
    await eventually(async () => assert.equal((await api('GET', `/stacks/${made.Id}`)).Status, 1));

    await mcp.ok('access_save', { stack, environments: [environment], add_teams: [team] });
    const { UserAccesses, TeamAccesses } = (await api('GET', `/stacks/${made.Id}`)).ResourceControl;
    assert.deepEqual([UserAccesses, TeamAccesses.map(({ TeamId }) => TeamId)], [[], [TeamID]]);

    for (const dry_run of [true, false]) {
      const { notes } = await mcp.ok('stack_delete', { stack, environment, dry_run });
      assert.match(notes, /This key cannot bring it back/);
      assert.doesNotMatch(notes, /brings it back/);
    }
  });
});
