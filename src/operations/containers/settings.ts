// The changes that container_update can ask for, merged into a blueprint.

import { isIP } from 'node:net';
import { refuse } from '../../base/errors.ts';
import { shortImage } from '../../base/image-reference.ts';
import type { Naming } from '../../base/names.ts';
import { parseMemory } from '../../base/sizes.ts';
import { addressMatcher } from '../../base/subnets.ts';
import type { Container, Network } from '../../model/docker.ts';
import { pick } from '../../toolkit/pick.ts';
import { type Blueprint, type EnvChange, hasOwnNetwork, mergeEnv } from './blueprint.ts';
import { DEFAULT_CPU_PERIOD, limitsOf } from './describe.ts';
import { type Wiring, withWiring } from './wiring.ts';

export const RESTART_POLICIES = ['no', 'always', 'unless-stopped', 'on-failure'] as const;

export interface Settings extends EnvChange, Wiring {
  readonly image?: string;
  /** Each is `name` or `name=address`. */
  readonly add_networks?: readonly string[];
  readonly remove_networks?: readonly string[];
  readonly memory?: string;
  readonly cpus?: number;
  readonly restart_policy?: (typeof RESTART_POLICIES)[number];
}

type Host = Container['HostConfig'];

/** What Docker can change in a running container. */
export const LIMIT_KEYS = ['Memory', 'MemorySwap', 'NanoCpus', 'CpuQuota', 'RestartPolicy'] as const;

export function withSettings(current: Blueprint, settings: Settings, networks: readonly Network[]): Blueprint {
  const { config, host } = withWiring(current, settings);
  return {
    config: { ...config, Image: settings.image ?? config.Image, Env: mergeEnv(config.Env, settings) },
    host: { ...host, ...hostChanges(host, settings) },
    networks: mergeNetworks(current, settings, networks),
  };
}

/** Limits and restart policy, in the form that both creating and updating a container take. */
export function hostChanges(host: Host, { memory, cpus, restart_policy }: Settings): Host {
  if (restart_policy && restart_policy !== 'no' && host.AutoRemove)
    refuse('A container that removes itself on exit cannot have a restart policy.', 'Leave out restart_policy.');
  const isNewPolicy = restart_policy && restart_policy !== (host.RestartPolicy?.Name || 'no');
  return {
    ...(memory !== undefined && memoryLimit(host, parseMemory(memory))),
    ...(cpus !== undefined && cpuLimit(host, cpus)),
    ...(isNewPolicy && { RestartPolicy: { Name: restart_policy, MaximumRetryCount: 0 } }),
  };
}

/** Docker's swap limit includes memory, and by default is twice it. */
function memoryLimit({ Memory: old = 0, MemorySwap: total = 0 }: Host, Memory: number): Host {
  if (Memory === 0) return { Memory, MemorySwap: 0 };
  if (total < 0) return { Memory, MemorySwap: total };
  return { Memory, MemorySwap: total === 0 || total === 2 * old ? 2 * Memory : Memory + total - old };
}

/** Docker refuses to mix its two ways of limiting CPU. */
function cpuLimit({ CpuQuota = 0, CpuPeriod = 0 }: Host, cpus: number): Host {
  if (CpuQuota <= 0 && CpuPeriod === 0) return { NanoCpus: Math.round(cpus * 1e9) };
  return { CpuQuota: Math.round(cpus * (CpuPeriod || DEFAULT_CPU_PERIOD)) };
}

const attachedNaming: Naming<string> = {
  noun: 'network of this container',
  listTool: 'container_inspect',
  name: String,
  id: String,
};

export const networkNaming: Naming<Network> = {
  noun: 'network',
  listTool: 'docker_list with kind "networks"',
  name: ({ Name }) => Name,
  id: ({ Id }) => Id,
};

function mergeNetworks(current: Blueprint, settings: Settings, available: readonly Network[]): Blueprint['networks'] {
  const { add_networks = [], remove_networks = [] } = settings;
  if (add_networks.length + remove_networks.length === 0) return current.networks;
  if (!hasOwnNetwork(current.host))
    refuse(
      `Its network mode is ${current.host.NetworkMode?.slice(0, 22)}, so it cannot join or leave networks.`,
      'Create it anew with stack_deploy.',
    );
  const networks = new Map(Object.entries(current.networks));
  for (const name of remove_networks) networks.delete(pick([...networks.keys()], name, attachedNaming));
  for (const entry of add_networks) {
    const [wanted = '', address] = entry.split('=');
    const network = pick(available, wanted, networkNaming);
    const { Name } = network;
    if (address !== undefined) checkAddress(address, network);
    const old = networks.get(Name);
    const fixed = address && { IPAMConfig: { ...old?.IPAMConfig, [`IPv${isIP(address)}Address`]: address } };
    networks.set(Name, { ...old, ...fixed });
  }
  if (networks.size === 0) refuse('That would leave the container on no network.', 'Name another in add_networks.');
  return Object.fromEntries(networks);
}

/** For a stopped container, Docker would take a wrong address, and fail at the next start. */
function checkAddress(address: string, { Name, IPAM }: Network): void {
  const subnets = (IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet ?? []);
  if (!isIP(address) || (subnets.length > 0 && !addressMatcher(subnets)(address)))
    refuse(
      `"${address.slice(0, 60)}" is not an address of ${Name}.`,
      `Choose one in ${subnets.join(' or ') || 'its subnet'}.`,
    );
}

/** What container_update can change, for diffs. */
export function describeSettings({ config, host, networks }: Blueprint): object {
  const attached = Object.entries(networks).map(([name, { IPAMConfig }]) =>
    [name, IPAMConfig?.IPv4Address, IPAMConfig?.IPv6Address].filter(Boolean).join('@'),
  );
  return {
    image: shortImage(config.Image),
    env: config.Env,
    networks: attached.sort(),
    ...limitsOf(host),
    restart_policy: host.RestartPolicy?.Name || 'no',
  };
}
