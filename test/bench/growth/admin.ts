import { insert } from '../../support/world/core.ts';
import { addEnvironment, addGroup } from '../../support/world/environments.ts';
import { copyWith, names } from './make.ts';

/** A noun's list, a rename and a deletion. */
const upkeep = (noun, name) => [
  [`${noun}_list`, {}],
  [`${noun}_list`, { name }],
  [`${noun}_save`, { name, new_name: 'renamed' }],
  [`${noun}_delete`, { name: 'renamed' }],
];

export const ADMIN = {
  'environments, groups and tags': {
    size: 100,
    grow({ state }, n) {
      for (const Name of names(n, 'site')) {
        const TagIds = [insert(state, 'tags', { Name }, 'ID').ID];
        const GroupId = addGroup(state, { Name, TagIds }).Id;
        addEnvironment(state, { Name, Type: 2, URL: 'tcp://other.test:9001', GroupId, TagIds });
      }
    },
    calls: (n) => [
      ['system_status', {}],
      ['portainer_proxy', { path: '/endpoints' }],
      ['diagnose', {}],
      ['fleet_search', { query: 'web' }],
      ['changes', {}],
      ['container_list', {}],
      ['stack_list', {}],
      ['access_list', {}],
      ['environment_snapshot', {}],
      ['tag_list', {}],
      ['tag_save', { name: 'prod', add_environments: names(n / 10, 'site') }],
      ['tag_delete', { name: 'prod' }],
      ['environment_group_save', { name: 'office', add_environments: names(n / 10, 'site') }],
      ...upkeep('environment_group', 'office'),
      ...upkeep('environment', 'site-1'),
    ],
  },
  'earlier writes': {
    size: 30,
    earlier: (n) => names(n, 'tag').map((name) => ['tag_save', { name, create: true }]),
    calls: () => [
      ['changes', {}],
      ['undo', {}],
    ],
  },
  'users and teams': {
    size: 500,
    grow({ state }, n) {
      for (const Name of names(n, 'name')) {
        const UserID = insert(state, 'users', { Username: Name, Role: 2 }).Id;
        const TeamID = insert(state, 'teams', { Name }).Id;
        for (const team of [1, TeamID]) insert(state, 'memberships', { UserID, TeamID: team, Role: 2 });
        state.environments[1].TeamAccessPolicies[TeamID] = { RoleId: 0 };
      }
    },
    calls: (n) => [
      ['access_list', {}],
      ['access_list', { environment: 'other' }],
      ['access_list', { user: 'ann' }],
      ['access_save', { environments: ['local'], add_users: names(n, 'name') }],
      ['team_save', { name: 'dev', add_users: names(n / 10, 'name') }],
      ...upkeep('user', 'ann'),
      ...upkeep('team', 'ops'),
    ],
  },
  'registries, templates, git sources and hidden labels': {
    size: 500,
    grow({ state }, n) {
      const [registry, template, source] = [state.registries[0], state.templates[0], state.sources.at(-1)];
      for (const name of names(n, 'name')) {
        insert(state, 'registries', { ...registry, Name: name, URL: `${name}.test` });
        insert(state, 'templates', { ...template, Title: name });
        insert(state, 'sources', copyWith(source, { spare: name }), 'id');
        state.settings.BlackListedLabels.push({ name, value: 'yes' });
      }
    },
    calls: (n) => [
      ...upkeep('registry', 'store'),
      ...upkeep('template', 'starter'),
      ...upkeep('git_source', 'spare'),
      ['settings_inspect', {}],
      ['settings_save', { add_hidden_labels: names(n, 'label').map((name) => `${name}=yes`) }],
    ],
  },
  'edge devices': {
    size: 500,
    grow({ state }, n) {
      const [shops, pos] = [state.edgeGroups[0], state.edgeStacks[0]];
      const first = state.environments.find(({ Id }) => Id === shops.Endpoints[0]);
      for (const Name of names(n, 'device')) {
        const { Id } = addEnvironment(state, { ...first, Name, EdgeID: Name, device: undefined });
        shops.Endpoints.push(Id);
        pos.Status[Id] = pos.Status[first.Id];
      }
    },
    calls: (n) => [
      ['edge_list', { kind: 'waiting' }],
      ['environment_list', {}],
      ['diagnose', {}],
      ['edge_stack_list', {}],
      ['edge_stack_list', { name: 'pos' }],
      ['edge_stack_save', { name: 'pos', set_env: ['MODE=changed'], dry_run: true }],
      ['edge_group_save', { name: 'spare', add_environments: names(n, 'device') }],
      ...upkeep('edge_group', 'spare'),
      ...upkeep('edge_job', 'tidy'),
      ['edge_stack_delete', { name: 'pos' }],
    ],
  },
};
