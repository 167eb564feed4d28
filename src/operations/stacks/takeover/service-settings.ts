// A container's limits and privileges in Compose's words. What is at Docker's default is left out.

import type { Written, WrittenMap } from '../../../compose/new-file.ts';
import type { Container } from '../../../model/docker.ts';
import type { Fields } from './fields.ts';
import { unlessEmpty } from './fields.ts';
import type { EngineDefaults, Original } from './original.ts';

const pairs = (text: string): string[][] => text.split(/,\s+/).map((pair) => pair.split(' '));

/** Settings that differ only in name. */
const OF_CONFIG = pairs(`Domainname domainname, User user, WorkingDir working_dir, StopSignal stop_signal, Tty tty,
  OpenStdin stdin_open`);
const OF_HOST = pairs(`Privileged privileged, ReadonlyRootfs read_only, CapAdd cap_add, CapDrop cap_drop,
  GroupAdd group_add, UsernsMode userns_mode, UTSMode uts, Sysctls sysctls, Dns dns, DnsOptions dns_opt,
  DnsSearch dns_search, ExtraHosts extra_hosts, DeviceCgroupRules device_cgroup_rules, CgroupParent cgroup_parent,
  StorageOpt storage_opt, Annotations annotations, CpuShares cpu_shares, CpuPeriod cpu_period, CpuQuota cpu_quota,
  CpuRealtimePeriod cpu_rt_period, CpuRealtimeRuntime cpu_rt_runtime, CpusetCpus cpuset, CpuCount cpu_count,
  OomKillDisable oom_kill_disable, OomScoreAdj oom_score_adj`);

const DEFAULT_SHM = 64 * 2 ** 20;

/** Its texts are as Docker has them, with no dollar escaped. */
export function plainSettings(config: Fields, host: Fields, original: Original, defaults: EngineDefaults): WrittenMap {
  const { HostConfig } = original.container;
  const renamed = (fields: Fields, names: string[][]): WrittenMap =>
    Object.fromEntries(names.map(([from = '', to]) => [to, fields.take<Written>(from)]));
  const unless = (key: string, usual: string | undefined): string | undefined => {
    const value = host.take<string>(key);
    return value === usual ? undefined : value;
  };
  const [hostname, { StopTimeout }] = [config.take<string>('Hostname'), original.container.Config];
  config.skip(
    'StopTimeout',
    'AttachStdin',
    'AttachStdout',
    'AttachStderr',
    'StdinOnce',
    'ArgsEscaped',
    'OnBuild',
    'Shell',
  );
  host.skip('ConsoleSize', 'ContainerIDFile', 'Init');
  return {
    hostname: HostConfig.NetworkMode === 'host' && hostname === defaults.Name ? undefined : hostname,
    ...renamed(config, OF_CONFIG),
    stop_grace_period: typeof StopTimeout === 'number' ? `${StopTimeout}s` : undefined,
    init: HostConfig.Init || undefined,
    ...renamed(host, OF_HOST),
    security_opt: securityOptions(host, HostConfig),
    cgroup: unless('CgroupnsMode', defaults.CgroupVersion === '2' ? 'private' : 'host'),
    runtime: unless('Runtime', defaults.DefaultRuntime),
    isolation: unless('Isolation', 'default'),
    ...limits(host, original.blueprint.host),
    ...devices(host),
  };
}

export function restartOf({ RestartPolicy }: Container['HostConfig']): string | undefined {
  const { Name, MaximumRetryCount: count } = RestartPolicy ?? {};
  return !Name || Name === 'no' ? undefined : `${Name}${count ? `:${count}` : ''}`;
}

function securityOptions(host: Fields, { Privileged, MaskedPaths }: Container['HostConfig']): Written {
  // Docker adds this one to every privileged container.
  const options = (host.take<string[]>('SecurityOpt') ?? []).filter((each) => !Privileged || each !== 'label=disable');
  if (options.some((each) => /^seccomp[=:]\s*\{/.test(each))) host.reject('SecurityOpt (a seccomp profile)');
  // Each release of Docker has other lists, all with these two.
  for (const [key, usual] of pairs('MaskedPaths /proc/kcore, ReadonlyPaths /proc/sys') as [string, string][]) {
    const paths = host.take<string[]>(key);
    if (paths && !(paths.includes(usual) && paths.every((path) => /^\/(proc|sys)\//.test(path)))) host.reject(key);
  }
  return unlessEmpty([...options, ...(MaskedPaths?.length === 0 && !Privileged ? ['systempaths=unconfined'] : [])]);
}

export function sizeText(bytes: number | undefined): Written {
  const power = [3, 2, 1].find((each) => bytes && bytes % 1024 ** each === 0);
  return bytes && power ? `${bytes / 1024 ** power}${' kmg'[power]}` : bytes;
}

function limits(host: Fields, { Memory = 0, MemorySwappiness }: Container['HostConfig']): WrittenMap {
  const number = (key: string): number | undefined => host.take<number>(key);
  const [swap, shm, cpus, pids, swappiness] = 'MemorySwap ShmSize NanoCpus PidsLimit MemorySwappiness'
    .split(' ')
    .map(number);
  // Compose takes 0 for "not set".
  if (MemorySwappiness === 0) host.reject('MemorySwappiness (0)');
  const ulimits = host.take<{ Name: string; Soft: number; Hard: number }[]>('Ulimits');
  const perDevice = (key: string): Written =>
    host
      .take<{ Path: string; Rate?: number; Weight?: number }[]>(key)
      ?.map(({ Path, Rate, Weight }) => ({ path: Path, rate: Rate, weight: Weight }));
  return {
    mem_limit: sizeText(number('Memory')),
    memswap_limit: swap === 2 * Memory ? undefined : sizeText(swap),
    mem_reservation: sizeText(number('MemoryReservation')),
    mem_swappiness: swappiness === -1 ? undefined : swappiness,
    shm_size: shm === DEFAULT_SHM ? undefined : sizeText(shm),
    cpus: cpus && cpus / 1e9,
    pids_limit: pids,
    ulimits:
      ulimits &&
      Object.fromEntries(
        ulimits.map(({ Name, Soft: soft, Hard: hard }) => [Name, soft === hard ? soft : { soft, hard }]),
      ),
    blkio_config: unlessEmpty({
      weight: number('BlkioWeight'),
      weight_device: perDevice('BlkioWeightDevice'),
      device_read_bps: perDevice('BlkioDeviceReadBps'),
      device_write_bps: perDevice('BlkioDeviceWriteBps'),
      device_read_iops: perDevice('BlkioDeviceReadIOps'),
      device_write_iops: perDevice('BlkioDeviceWriteIOps'),
    }),
  };
}

function devices(host: Fields): WrittenMap {
  const mapped = host.take<{ PathOnHost: string; PathInContainer: string; CgroupPermissions?: string }[]>('Devices');
  const paths = (mapped ?? []).map(({ PathOnHost, PathInContainer, CgroupPermissions: rights }) =>
    [PathOnHost, PathInContainer || PathOnHost, ...(rights && rights !== 'rwm' ? [rights] : [])].join(':'),
  );
  const requests = (host.take<unknown[]>('DeviceRequests') ?? []).flatMap((each) => {
    const request = host.part('DeviceRequests', each);
    const [driver, ids] = [request.take<string>('Driver'), request.take<string[]>('DeviceIDs')];
    const [capabilities = [], other] = request.take<string[][]>('Capabilities') ?? [];
    if (other) request.reject('Capabilities');
    if (driver === 'cdi' && capabilities.length === 0) {
      paths.push(...(ids ?? []));
      return [];
    }
    const [count, options] = [request.take<number>('Count'), request.take<WrittenMap>('Options')];
    return { driver, count: count === -1 ? 'all' : count, device_ids: ids, capabilities, options };
  });
  return {
    devices: unlessEmpty(paths),
    deploy: unlessEmpty(requests) && { resources: { reservations: { devices: requests } } },
  };
}

function durationText(nanoseconds: number | undefined): string | undefined {
  const units = Object.entries({ h: 3600e9, m: 60e9, s: 1e9, ms: 1e6, ns: 1 });
  const [unit, size = 1] = units.find(([, each]) => nanoseconds && nanoseconds % each === 0) ?? [];
  return nanoseconds ? `${nanoseconds / size}${unit}` : undefined;
}

/** All but the test, which may hold a secret. */
export function healthTimes(check: Fields): WrittenMap {
  const times = pairs('Interval interval, Timeout timeout, StartPeriod start_period, StartInterval start_interval');
  return {
    ...Object.fromEntries(times.map(([from = '', to]) => [to, durationText(check.take<number>(from))])),
    retries: check.take<number>('Retries'),
  };
}
