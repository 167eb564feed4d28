// What `docker stack deploy` takes: the older format 3, at its latest revision.

import { credentialSpec, genericResources, logging, placement, shortPort } from './compose-shape.ts';
import {
  ANY_TEXT,
  BOOLEAN,
  type Format,
  IMAGE,
  INTEGER,
  MOUNT,
  NUMBER,
  oneOf,
  PORT_RANGE,
  SIZE,
  SWARM_DURATION,
  SWARM_VERSION,
} from './formats.ts';
import {
  bareNumber,
  each,
  either,
  empty,
  list,
  map,
  NAME,
  open,
  options,
  record,
  type Shape,
  set,
  size,
  text,
  textIn,
  textOrList,
} from './shape.ts';

const fromVariable = (format: Format): Shape => textIn({ ...format, needsVariable: true });
const flag = either({ boolean: true }, fromVariable(BOOLEAN));
const integer = either({ integer: ANY_TEXT }, fromVariable(INTEGER));
const number = either(bareNumber, fromVariable(NUMBER));
const portNumber = either({ integer: PORT_RANGE }, fromVariable(PORT_RANGE));
const external = either(flag, open({ name: text }));
const pairs = either(map(either(text, bareNumber, empty)), set(text));
const duration = textIn(SWARM_DURATION);
const files = list(either(text, open({ ...each('source target uid gid', text), mode: number })));
const amounts = { cpus: text, memory: textIn(SIZE) };

const rollout = record({
  ...each('delay monitor', duration),
  parallelism: integer,
  failure_action: text,
  max_failure_ratio: number,
  order: textIn(oneOf('start-first', 'stop-first')),
});

const deploy = record({
  ...each('update_config rollback_config', rollout),
  mode: textIn({
    ...oneOf('replicated', 'global', 'replicated-job', 'global-job'),
    test: (mode) => /^((replicated|global)(-job)?)?$/.test(mode),
  }),
  endpoint_mode: text,
  replicas: integer,
  labels: pairs,
  placement,
  restart_policy: record({ condition: text, max_attempts: integer, ...each('delay window', duration) }),
  resources: record({
    limits: record({ ...amounts, pids: { integer: ANY_TEXT } }),
    reservations: record({ ...amounts, generic_resources: genericResources }),
  }),
});

const mount = record(
  { ...each('type source target consistency', text), ...each('bind volume tmpfs', open({})), read_only: flag },
  'type',
);
const attachment = record({ ...each('ipv4_address ipv6_address', text), aliases: set(text), driver_opts: options });

const service = record({
  ...each(
    `cgroup_parent cgroupns_mode container_name domainname hostname ipc isolation mac_address network_mode restart
    stop_signal user userns_mode working_dir`,
    text,
  ),
  ...each('privileged read_only stdin_open tty', flag),
  ...each('cap_add cap_drop depends_on devices external_links links security_opt', set(text)),
  ...each('command dns dns_search entrypoint env_file tmpfs', textOrList),
  ...each('environment extra_hosts labels sysctls', pairs),
  ...each('configs secrets', files),
  build: either(text, open({})),
  credential_spec: credentialSpec,
  deploy: either(deploy, empty),
  expose: set(either(text, bareNumber)),
  healthcheck: record({
    ...each('interval timeout start_period start_interval', duration),
    test: textOrList,
    retries: number,
    disable: flag,
  }),
  image: textIn(IMAGE),
  init: { boolean: true },
  logging,
  networks: either(set(text), map(either(attachment, empty), NAME)),
  oom_score_adj: integer,
  pid: either(text, empty),
  ports: set(either(shortPort, record({ ...each('mode protocol', text), ...each('target published', portNumber) }))),
  shm_size: either(size, text),
  stop_grace_period: duration,
  ulimits: map(either(integer, record(each('soft hard', integer), 'soft', 'hard'))),
  volumes: list(either(textIn(MOUNT), mount)),
});

const resource = { name: text, labels: pairs, external };
const driven = { ...resource, driver: text, driver_opts: options };
const fileSource = each('file template_driver', text);
const ipam = record({ driver: text, config: list(record({ subnet: text })) });

export const SWARM_FILE = record({
  version: textIn(SWARM_VERSION),
  services: map(service, NAME),
  networks: map(either(record({ ...driven, ...each('internal attachable', flag), ipam }), empty)),
  volumes: map(either(record(driven), empty), NAME),
  secrets: map(record({ ...driven, ...fileSource }), NAME),
  configs: map(record({ ...resource, ...fileSource }), NAME),
});
