// What Compose 2.40 takes.

import {
  ADDRESS,
  ANY_TEXT,
  COMMAND_LINE,
  COUNT,
  DEVICE,
  DEVICE_COUNT,
  DURATION,
  ENVIRONMENT_ENTRY,
  HOST_ENTRY,
  LOOSE_CONTAINER_NAME,
  MOUNT,
  OCTAL,
  oneOf,
  PORT,
  PORT_RANGE,
  PULL_POLICY,
  SIZE,
} from './formats.ts';
import {
  bareNumber,
  each,
  either,
  empty,
  flag,
  integer,
  list,
  map,
  NAME,
  number,
  open,
  options,
  record,
  type Shape,
  set,
  size,
  text,
  textIn,
  textOrList,
  texts,
} from './shape.ts';

const scalar = either(text, bareNumber, empty, { boolean: true });
const pairs = either(map(scalar), texts);
const environment = either(map(scalar), list(textIn(ENVIRONMENT_ENTRY)));
const duration = textIn(DURATION);
const command = either(textIn(COMMAND_LINE), texts, empty);
const count = either(integer, textIn(COUNT));
const hosts = either(map(textOrList), set(textIn(HOST_ENTRY)));
const ulimits = map(either(integer, record(each('soft hard', integer), 'soft', 'hard')));
const files = list(
  either(text, record({ ...each('source target uid gid', text), mode: { integer: ANY_TEXT, text: OCTAL } })),
);
const hook = record({ command, environment, privileged: flag, ...each('user working_dir', text) }, 'command');
const deviceRequest = {
  ...each('capabilities device_ids', set(text)),
  count: either(integer, textIn(DEVICE_COUNT)),
  driver: text,
  options: pairs,
};

const build = record({
  ...each('context dockerfile dockerfile_inline network target isolation', text),
  ...each('entitlements cache_from cache_to tags platforms', texts),
  ...each('args ssh labels additional_contexts', pairs),
  ...each('no_cache pull privileged', flag),
  ...each('provenance sbom', either(flag, text)),
  shm_size: size,
  extra_hosts: hosts,
  secrets: files,
  ulimits,
});

const rollout = record({
  ...each('delay monitor', duration),
  parallelism: integer,
  failure_action: text,
  max_failure_ratio: number,
  order: textIn(oneOf('start-first', 'stop-first')),
});

export const genericResources = list(record({ discrete_resource_spec: record({ kind: text, value: number }) }));
export const placement = record({
  constraints: texts,
  preferences: list(record({ spread: text })),
  max_replicas_per_node: integer,
});
const amounts = { cpus: number, memory: textIn(SIZE) };

const deploy = record({
  ...each('mode endpoint_mode', text),
  ...each('update_config rollback_config', rollout),
  replicas: count,
  labels: pairs,
  placement,
  restart_policy: record({ condition: text, max_attempts: integer, ...each('delay window', duration) }),
  resources: record({
    limits: record({ ...amounts, pids: integer }),
    reservations: record({
      ...amounts,
      generic_resources: genericResources,
      devices: list(record(deviceRequest, 'capabilities')),
    }),
  }),
});

const watch = record(
  {
    ...each('path target', text),
    ...each('ignore include', textOrList),
    action: textIn(oneOf('rebuild', 'sync', 'restart', 'sync+restart', 'sync+exec')),
    exec: hook,
    initial_sync: { boolean: true },
  },
  'path',
  'action',
);

const mount = record(
  {
    ...each('source target consistency', text),
    type: textIn(oneOf('bind', 'volume', 'tmpfs', 'cluster', 'npipe', 'image')),
    read_only: flag,
    bind: record({
      propagation: text,
      create_host_path: flag,
      recursive: textIn(oneOf('enabled', 'disabled', 'writable', 'readonly')),
      selinux: textIn(oneOf('z', 'Z')),
    }),
    volume: record({ labels: pairs, nocopy: flag, subpath: text }),
    tmpfs: record({ size, mode: number }),
    image: record({ subpath: text }),
  },
  'type',
  'target',
);

const portNumber: Shape = { integer: PORT_RANGE, text: PORT_RANGE };
export const shortPort: Shape = { integer: PORT, text: PORT };
const port = record(
  {
    ...each('name mode protocol app_protocol', text),
    ...each('target published', portNumber),
    host_ip: textIn(ADDRESS),
  },
  'target',
);

const attachment = record({
  ...each('interface_name ipv4_address ipv6_address mac_address', text),
  ...each('aliases link_local_ips', texts),
  ...each('priority gw_priority', bareNumber),
  driver_opts: options,
});

const dependency = record(
  {
    condition: textIn(oneOf('service_started', 'service_healthy', 'service_completed_successfully')),
    restart: flag,
    required: { boolean: true },
  },
  'condition',
);

export const logging = record({ driver: text, options: map(either(text, bareNumber, empty)) });
export const credentialSpec = record(each('config file registry', text));

export const COMPOSE_SERVICE = record({
  ...each(
    `cgroup_parent cpuset domainname hostname image ipc isolation mac_address network_mode platform pull_refresh_after
    restart runtime stop_signal user userns_mode uts working_dir`,
    text,
  ),
  ...each('attach init oom_kill_disable privileged read_only stdin_open tty', flag),
  ...each('cpu_count oom_score_adj', integer),
  ...each('cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares pids_limit', either(bareNumber, integer)),
  ...each('mem_limit mem_reservation mem_swappiness memswap_limit shm_size', size),
  ...each('cap_add cap_drop dns_opt links profiles', texts),
  ...each('device_cgroup_rules external_links security_opt volumes_from', set(text)),
  ...each('dns dns_search label_file tmpfs', textOrList),
  ...each('annotations labels sysctls', pairs),
  ...each('command entrypoint', command),
  ...each('configs secrets', files),
  ...each('post_start pre_stop', list(hook)),
  blkio_config: record({
    ...each(
      'device_read_bps device_read_iops device_write_bps device_write_iops',
      list(record({ path: text, rate: size })),
    ),
    weight: integer,
    weight_device: list(record({ path: text, weight: integer })),
  }),
  build: either(text, build),
  cgroup: textIn(oneOf('host', 'private')),
  container_name: textIn(LOOSE_CONTAINER_NAME),
  ...each('cpus cpu_percent', number),
  credential_spec: credentialSpec,
  depends_on: either(set(text), map(dependency, NAME)),
  deploy: either(deploy, empty),
  develop: either(record({ watch: list(watch) }), empty),
  devices: list(either(textIn(DEVICE), record(each('source target permissions', text), 'source', 'target'))),
  env_file: either(text, list(either(text, record({ path: text, format: text, required: flag }, 'path')))),
  environment,
  expose: list(either(integer, text)),
  extends: either(text, record(each('service file', text), 'service')),
  extra_hosts: hosts,
  gpus: either(textIn(oneOf('all')), list(open(deviceRequest))),
  group_add: set(either(text, bareNumber)),
  healthcheck: record({
    ...each('interval timeout start_period start_interval', duration),
    test: textOrList,
    retries: either(bareNumber, count),
    disable: flag,
  }),
  logging,
  models: either(set(text), map(either(record(each('endpoint_var model_var', text)), empty))),
  networks: either(set(text), map(either(attachment, empty), NAME)),
  pid: either(text, empty),
  ports: list(either(shortPort, port)),
  provider: record({ type: text, ...each('options configs', open({})) }, 'type'),
  pull_policy: textIn(PULL_POLICY),
  scale: count,
  stop_grace_period: duration,
  storage_opt: open({}),
  ulimits,
  use_api_socket: { boolean: true },
  volumes: list(either(textIn(MOUNT), mount)),
});

const external = either(flag, record({ name: text }));
const resource = { name: text, labels: pairs, external };
const driven = { ...resource, driver: text, driver_opts: options };
const fileSource = each('file environment template_driver', text);

const network = record({
  ...driven,
  ...each('internal attachable enable_ipv4 enable_ipv6', flag),
  ipam: record({
    driver: text,
    options: map(text),
    config: list(record({ ...each('subnet ip_range gateway', text), aux_addresses: map(text) })),
  }),
});

export const COMPOSE_FILE = record({
  ...each('version name', text),
  include: either(list(either(text, record({ ...each('path env_file', textOrList), project_directory: text }))), empty),
  services: map(COMPOSE_SERVICE, NAME),
  networks: map(either(network, empty)),
  volumes: map(either(record(driven), empty), NAME),
  secrets: map(record({ ...driven, ...fileSource }), NAME),
  configs: map(record({ ...resource, ...fileSource, content: text }), NAME),
  models: map(
    record({ ...each('name model', text), context_size: { integer: ANY_TEXT }, runtime_flags: texts }, 'model'),
  ),
});
