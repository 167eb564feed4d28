// Refusing to recreate a container of which the engine reports too little to make the same again.

import { isDeepStrictEqual } from 'node:util';
import { refuse, toolError } from '../../base/errors.ts';
import { isSameName } from '../../base/names.ts';
import type { Context } from '../../context.ts';
import type { Container, Network } from '../../model/docker.ts';
import { hidesMacWhenStopped, isPodmanContainer } from '../../model/docker-engines.ts';
import { HIDDEN_SECRET, hostOnDocker, type Uncopyable, uncopyablePart } from '../../model/docker-podman.ts';
import type { Environment } from '../../model/portainer.ts';
import { some } from '../../output/format.ts';
import { mountedSecrets } from '../../portainer/docker/dialect.ts';
import { listNetworks } from '../../portainer/docker/objects.ts';
import { splitEnv } from '../../secrets/env.ts';
import type { Blueprint } from './blueprint.ts';

const ON_THE_HOST = 'Make the change on the host, with the podman command that created it.';

const UNCOPYABLE: Record<Uncopyable, readonly [reason: string, next: string]> = {
  pod: ['belongs to a pod, which a new container cannot join from here', ON_THE_HOST],
  'systemd unit': ['is run by systemd, which would make it again from its unit', 'Change the unit or Quadlet file.'],
  'user namespace': ['has a user namespace whose id mappings Podman does not report', ON_THE_HOST],
  'image mount': ['mounts an image, which a new container cannot from here', ON_THE_HOST],
};

export const PODMAN_NOTE =
  'Podman does not report sysctls, device permissions, --tz, log and pasta options, or secrets outside /run/secrets: a new container lacks any that it had. Addresses on its own networks are kept, as fixed ones.';

/** `next` is what would be created. `restated` are the networks whose addresses the caller has given anew. */
export async function refuseUnfaithful(
  ctx: Context,
  environment: Environment,
  container: Container,
  next: Blueprint,
  restated: readonly string[] = [],
): Promise<void> {
  const name = container.Name.slice(1);
  const stop = (reason: string, advice: string): never =>
    refuse(`${name} cannot be recreated as it is: it ${reason}. Nothing was changed.`, advice);
  if (isPodmanContainer(container)) {
    const part = uncopyablePart(container);
    if (part) stop(...UNCOPYABLE[part]);
    const variables = (next.config.Env ?? []).map(splitEnv).filter(([, value]) => value === HIDDEN_SECRET);
    const secrets = [...variables.map(([key]) => key), ...(await mountedSecrets(ctx, environment, container))];
    if (secrets.length > 0)
      stop(`uses Podman secrets (${some([...new Set(secrets)])}), which cannot be passed on`, ON_THE_HOST);
  }
  if (container.State.Running) return;
  const hidden = (await hiddenAddresses(ctx, environment, container, next)).filter(
    (network) => !restated.some((entry) => isSameName(network, entry.split('=')[0])),
  );
  if (hidden.length > 0)
    stop(
      `is stopped, and the engine then hides any fixed IP or MAC address that it has on ${some(hidden)}`,
      "Start it first. Or name each in container_update's add_networks, as name=address for a fixed IP address; it then gets a new MAC address.",
    );
}

/** A MAC address is asked about only where the outside network sees it. */
async function hiddenAddresses(
  ctx: Context,
  environment: Environment,
  container: Container,
  { networks }: Blueprint,
): Promise<string[]> {
  const own = Object.keys(networks).filter((name) => name !== 'bridge' && !networks[name]?.MacAddress);
  if (isPodmanContainer(container)) return own;
  const unknown = own.filter((name) => hidesMacWhenStopped(container, name));
  const all = unknown.length > 0 ? await listNetworks(ctx, environment, container) : [];
  return unknown.filter((name) => isMacvlan(all, name));
}

const isMacvlan = (all: readonly Network[], name: string): boolean =>
  all.some(({ Name, Driver }) => Name === name && Driver === 'macvlan');

/** Before 29.3, Docker gives a new MAC address to a container that leaves a network and joins it again. */
export function wouldLoseMac(container: Container, from: Blueprint, to: Blueprint, all: readonly Network[]): boolean {
  return Object.entries(from.networks).some(([name, attachment]) => {
    const mac = attachment.MacAddress;
    const rejoins = name in to.networks && !isDeepStrictEqual(attachment, to.networks[name]);
    return rejoins && mac && !isPodmanContainer(container) && (mac === from.config.MacAddress || isMacvlan(all, name));
  });
}

const RESPELLED = ['NetworkMode', 'Mounts', 'NanoCpus'];

/** In any order, as Podman sorts lists and mount options anew. */
const wordsOf = (value: unknown): string[] => JSON.stringify(value ?? '').split(/[\s,:"[\]{}]+/);

/** Podman accepts settings and then ignores them, differently in each version. Throws unless `made` has them all. */
export function assertSettingsTook({ host }: Blueprint, made: Container): void {
  const now = new Map(Object.entries(hostOnDocker(made.HostConfig)));
  const lost = Object.entries(host).filter(([key, wanted]) => {
    const present = new Set(wordsOf(now.get(key)));
    return wanted && !RESPELLED.includes(key) && wordsOf(wanted).some((word) => word && !present.has(word));
  });
  if (lost.length > 0)
    toolError(`Podman did not give the new container the same ${some(lost.map(([key]) => key))}.`, ON_THE_HOST);
}
