import { randomUUID } from 'node:crypto';
import { APP, NEW_APP } from '../../support/world/seed.ts';
import { lines, names, range, secret, variables } from './make.ts';

const environment = 'local';
const large = { environment, stack: 'large' };
const service = (name, more = '') => `  ${name}: # ${name}.\n    image: ${APP}\n    restart: always${more}`;
const usingVariable = (at) =>
  service(`app-${at}`, `\n    environment:\n      PASSWORD: \${KEY_${at}_PASSWORD}\n    volumes: [data-${at}:/data]`);
const manyServices = (n) => `services:\n${lines(n, usingVariable)}volumes:\n${lines(n, (at) => `  data-${at}:`)}`;
const manyValues = (n) =>
  `services:\n${service('web')}\n    environment:\n${lines(n, (at) => `      KEY_${at}_PASSWORD: ${secret(at)}`)}`;
const sharing = (n) =>
  `x-shared: &shared\n${lines(n, (at) => `  KEY_${at}_PASSWORD: ${secret(at)}`)}services:\n${lines(n, (at) => service(`app-${at}`, '\n    environment: *shared'))}`;

export const STACKS = {
  stacks: {
    size: 50,
    grow({ send }, n) {
      for (const Name of names(n, 'stack')) {
        const Env = [{ name: 'KEY_0_PASSWORD', value: secret(Name) }];
        send('POST', '/stacks/create/standalone/string?endpointId=1', { Name, Env, StackFileContent: manyServices(1) });
      }
    },
    calls: (n) => [
      ['stack_list', { environment }],
      ['container_list', { environment, detail: 'full' }],
      ['diagnose', { environment }],
      ['diagnose', { environment, risks: true }],
      ['changes', { environment }],
      ['logs', { environment, search: 'ready' }],
      ['cleanup', { environment, dry_run: true }],
      ['stack_update', { environment, stack: 'shop', set_env: ['MODE=changed'] }],
      ['bulk_update', { environment, stacks: names(n / 10, 'stack'), images: [`${APP}=${NEW_APP}`], dry_run: true }],
    ],
  },
  'services of a stack, each with a variable and a volume': {
    size: 30,
    calls: (n) => [
      ['stack_deploy', { ...large, type: 'compose', content: manyServices(n), set_env: variables(n) }],
      ['stack_inspect', large],
      ['stack_inspect', { ...large, against: 'shop' }],
      ['logs', large],
      ['diagnose', { environment, name: 'large' }],
      ['stack_update', { ...large, images: range(n, (at) => `app-${at}=${NEW_APP}`), backup: false }],
      ['stack_update', { ...large, edits: range(n, (at) => ({ find: `# app-${at}.`, replace: '# edited' })) }],
      ['stack_rollback', { ...large, revision: 1 }],
      ['stack_control', { ...large, action: 'restart' }],
      ['stack_deploy', { environment: 'other', stack: 'copy', from: 'local/large', dry_run: true }],
      ['stack_delete', large],
    ],
  },
  'values in a stack file': {
    size: 300,
    calls: (n) => [
      ['stack_deploy', { ...large, type: 'compose', content: manyValues(n) }],
      ['stack_inspect', large],
      ['stack_update', { ...large, set_env: variables(n, 'new') }],
      ['stack_update', { ...large, unset_env: range(n / 2, (at) => `KEY_${at}_PASSWORD`) }],
      ['stack_update', { ...large, content: manyValues(n), dry_run: true }],
      ['undo', {}],
      ['stack_update', { environment, stack: 'queue', services: ['web'], set_env: variables(n) }],
      ['template_save', { name: 'starter', content: manyValues(n) }],
      ['template_list', { name: 'starter' }],
      ['edge_stack_save', { name: 'pos', services: ['web'], set_env: variables(n) }],
    ],
  },
  'services that share as many values': {
    size: 100,
    // A new text each time: the server keeps the warm-up's parsed, so that only the large one would pay for parsing.
    calls: (n) => [
      ['stack_deploy', { ...large, type: 'compose', content: `${sharing(n)}# ${randomUUID()}\n`, dry_run: true }],
    ],
  },
};
