// A Compose file from containers, with only what differs from their images and from Docker's defaults.

import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../../base/errors.ts';
import { canonicalImage, isImageId } from '../../../base/image-reference.ts';
import { isRecord } from '../../../base/json.ts';
import { escapeDollars } from '../../../compose/interpolation.ts';
import type { Written, WrittenMap } from '../../../compose/new-file.ts';
import { newFile } from '../../../compose/new-file.ts';
import { VariablePool } from '../../../compose/variable-pool.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Labels } from '../../../model/docker.ts';
import { dependencies } from '../../../model/docker-labels.ts';
import { some } from '../../../output/format.ts';
import { maskArguments, ownSecrets, splitEnv } from '../../../secrets/env.ts';
import type { Policy } from '../../../secrets/mask.ts';
import { isSecretPair } from '../../../secrets/names.ts';
import { maskText } from '../../../secrets/text.ts';
import { Fields, unlessEmpty } from './fields.ts';
import type { Original, Scene } from './original.ts';
import { byService, networkKey, ownLabels } from './original.ts';
import { mountSettings } from './service-mounts.ts';
import { networkDefinition, networkSettings, portSettings } from './service-networks.ts';
import { healthTimes, plainSettings, restartOf } from './service-settings.ts';

/** Refuses a container that has a setting which the file would lose. */
export function generateSource(scene: Scene): StackSource {
  const generator = new Generator(scene);
  const services = [...byService(scene)].map(([name, replicas]) => [name, generator.service(replicas)]);
  const { volumes, networks, pool } = generator;
  const sections = { volumes: unlessEmpty(volumes), networks: unlessEmpty(networks) };
  return {
    type: 'compose',
    file: newFile({ services: Object.fromEntries(services), ...escaped(sections) }),
    variables: pool.variables(),
  };
}

/** Its image's name, or the id where an earlier service runs another image under that name. */
export function imageOf({ container }: Original, { originals }: Scene): string {
  const isNamesake = (other: Original): boolean =>
    canonicalImage(other.container.Config.Image) === canonicalImage(container.Config.Image);
  const isNamed = !isImageId(container.Config.Image) && originals.find(isNamesake)?.container.Image === container.Image;
  return isNamed ? container.Config.Image : container.Image;
}

function escaped<T extends Written>(value: T): T {
  if (typeof value === 'string') return escapeDollars(value) as T;
  if (Array.isArray(value)) return value.map(escaped) as Written as T;
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, escaped(each as Written)])) as T;
}

class Generator {
  readonly volumes: Record<string, WrittenMap> = {};
  readonly networks: Record<string, WrittenMap> = {};
  readonly pool: VariablePool;
  /** What masking would hide goes into a variable, whatever this server is set to disclose. */
  private readonly policy: Policy;

  constructor(private readonly scene: Scene) {
    const env = scene.originals.flatMap(({ blueprint }) => blueprint.config.Env ?? []);
    const words = scene.originals.flatMap(({ name, container }) => [name, container.Config.Image]);
    this.pool = new VariablePool(new Map(), new Set(env.filter((entry) => !entry.includes('='))));
    this.policy = { expose: false, credentials: [], concealed: ownSecrets(env.map(splitEnv), words) };
  }

  service(replicas: readonly Original[]): WrittenMap {
    const [first = {}, ...others] = replicas.map((each) => this.definition(each));
    if (others.some((other) => !isDeepStrictEqual(other, first)))
      refuse(
        `The containers ${some(replicas.map(({ name }) => name))} are of one service, and differ. Nothing was changed.`,
        'Run docker compose up -d --force-recreate for it on the host, then call again.',
      );
    return others.length > 0 ? { ...first, scale: replicas.length } : first;
  }

  private definition(original: Original): WrittenMap {
    const { scene } = this;
    const { name, service, blueprint, container } = original;
    const fields = new Fields(undefined, '');
    const [config, host] = [fields.part('Config', blueprint.config), fields.part('HostConfig', blueprint.host)];
    config.skip('Image');
    host.skip('RestartPolicy');
    const isComposeName =
      scene.project &&
      name.replace(/[-_]\d+$/, '').replaceAll('_', '-') === `${scene.project}-${service}`.replaceAll('_', '-');
    const definition = {
      image: imageOf(original, scene),
      container_name: isComposeName ? undefined : name,
      restart: restartOf(container.HostConfig),
      ...this.withSecrets(config, host, original),
      ...escaped({
        ...portSettings(config, host, original),
        ...mountSettings(config, host, original, (volume) => this.volume(volume)),
        ...networkSettings(config, host, original, scene, (network) => this.network(network)),
        depends_on: this.dependencies(original),
        ...plainSettings(config, host, original, scene.defaults),
      }),
    };
    const lost = [...new Set(fields.unread())];
    if (lost.length > 0)
      refuse(
        `${name} has settings that a Compose file cannot hold: ${some(lost)}. Nothing was changed.`,
        'Run it without them on the host and call again, or leave it as it is.',
      );
    return definition;
  }

  /** The settings in which secrets are commonly written. */
  private withSecrets(config: Fields, host: Fields, { service }: Original): WrittenMap {
    const { policy, pool } = this;
    const text = (name: string, value: string, isSecret: boolean): string =>
      isSecret ? pool.reference(service, name, value) : escapeDollars(value);
    const entry = (name: string, value: string): string =>
      text(name, value, isSecretPair(name, value) || maskText(value, policy) !== value);
    const entries = (given: Labels | undefined): Written =>
      unlessEmpty(Object.fromEntries(Object.entries(given ?? {}).map(([name, value]) => [name, entry(name, value)])));
    const line = (name: string, argv: string[] | undefined): Written => {
      const masked = maskArguments(argv ?? [], policy);
      return argv?.map((argument, index) => text(name, argument, masked[index] !== argument));
    };
    const environment = (config.take<string[]>('Env') ?? []).toSorted(byVariable).map((each) => {
      const [name, value] = splitEnv(each);
      return [name, each.includes('=') ? entry(name, value) : null];
    });
    const [check, log] = [config.part('Healthcheck'), host.part('LogConfig')];
    const [driver, options] = [log.take<string>('Type'), entries(log.take('Config'))];
    return {
      environment: unlessEmpty(Object.fromEntries(environment)),
      entrypoint: line('ENTRYPOINT_SECRET', config.take('Entrypoint')),
      command: line('COMMAND_SECRET', config.take('Cmd')),
      healthcheck: unlessEmpty({ test: line('HEALTHCHECK_SECRET', check.take('Test')), ...healthTimes(check) }),
      labels: entries(ownLabels(config.take('Labels'))),
      logging: options || (driver && driver !== this.scene.defaults.LoggingDriver) ? { driver, options } : undefined,
    };
  }

  private dependencies({ summary }: Original): Written {
    const services = byService(this.scene);
    const needed = (this.scene.project ? dependencies(summary) : []).filter((name) => services.has(name)).sort();
    const conditionOf = (name: string): string =>
      ['service_healthy', 'service_completed_successfully'].find((each) =>
        dependencies(summary, each).includes(name),
      ) ?? 'service_started';
    return unlessEmpty(Object.fromEntries(needed.map((name) => [name, { condition: conditionOf(name) }])));
  }

  /** Compose takes a single letter before a colon for a Windows drive. */
  private volume(name: string): string {
    const key = name.length > 1 ? name : `volume-${name}`;
    this.volumes[key] = { name: key === name ? undefined : name, external: true };
    return key;
  }

  private network(name: string): string {
    const network = this.scene.networks.find(({ Name }) => Name === name);
    const own = network && networkKey(this.scene, network);
    const key = own || name.replace(/[^\w.-]/g, '_');
    const definition = own
      ? networkDefinition(network, own, this.scene)
      : { name: key === name ? undefined : name, external: true };
    if (key !== 'default' || unlessEmpty(definition)) this.networks[key] = definition;
    return key;
  }
}

/** Compose passes them in another order to each replica. */
const byVariable = (a: string, b: string): number => splitEnv(a)[0].localeCompare(splitEnv(b)[0], 'en');
