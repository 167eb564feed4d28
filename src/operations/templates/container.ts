import { stringify } from 'yaml';
import { escapeDollars } from '../../compose/interpolation.ts';
import type { AppTemplate } from '../../model/templates.ts';

const NETWORK_MODE = /^(host|bridge|none|container:.+)$/;

/** The Compose file that runs a single-container app template. Its settings become the stack's variables. */
export function composeFileOf(template: AppTemplate): string {
  const { image = '', registry, network, command, hostname, interactive } = template;
  const joined = network && !NETWORK_MODE.test(network) ? network : undefined;
  const mounts = (template.volumes ?? []).map(({ container, bind, readonly }) => ({
    source: bind || slug(container),
    rest: `:${container}${readonly ? ':ro' : ''}`,
  }));
  const service = {
    image: registry && !image.startsWith(`${registry}/`) ? `${registry}/${image}` : image,
    restart: template.restart_policy || 'always',
    command: command ? escapeDollars(command) : undefined,
    hostname: hostname || undefined,
    privileged: template.privileged || undefined,
    stdin_open: interactive || undefined,
    tty: interactive || undefined,
    network_mode: joined ? undefined : network || undefined,
    networks: joined && [joined],
    ports: network === 'host' ? undefined : unlessEmpty(template.ports),
    volumes: unlessEmpty(mounts.map(({ source, rest }) => escapeDollars(source + rest))),
    environment: mapOf(template.env?.map((each) => [each.name, settingOf(each)])),
    labels: mapOf(template.labels?.map(({ name, value }) => [name, escapeDollars(value)])),
  };
  const file = {
    services: { [slug(template.name || template.title)]: service },
    volumes: mapOf(mounts.flatMap(({ source }) => (/^\w[\w.-]*$/.test(source) ? [[source, {}]] : []))),
    networks: joined && { [joined]: { external: true } },
  };
  // YAML 1.1 quotes "no" and 22:22, which some Compose versions would read as a boolean and a number.
  return stringify(file, { version: '1.1', lineWidth: 0 });
}

/** Compose cannot refer to a variable with a name such as discovery.type, so its value is written out. */
function settingOf({ name, default: value = '' }: NonNullable<AppTemplate['env']>[number]): string {
  return /^[A-Za-z_]\w*$/.test(name) ? `\${${name}}` : escapeDollars(value);
}

const slug = (text: string): string =>
  text
    .toLowerCase()
    .match(/[a-z\d]+/g)
    ?.join('-') ?? 'app';
const unlessEmpty = <T>(items: T[] | undefined): T[] | undefined => (items?.length ? items : undefined);
const mapOf = (entries: [string, unknown][] | undefined): object | undefined =>
  entries?.length ? Object.fromEntries(entries) : undefined;
