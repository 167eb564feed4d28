// Redeploying a stack that holds the proxy in front of Portainer. Portainer goes on without us while the proxy is down,
// but a deploy that fails can leave it so, and then only the host can bring it back.
import { byName } from '../../../base/collections.ts';
import { durableValue } from '../../../base/durable.ts';
import { refuse } from '../../../base/errors.ts';
import { parseImage } from '../../../base/image-reference.ts';
import { applyChanges } from '../../../compose/changes.ts';
import { editableIn } from '../../../compose/keep-storage.ts';
import { projectOf } from '../../../compose/project.ts';
import { changedServices } from '../../../compose/recreated.ts';
import { servicesOf } from '../../../compose/services.ts';
import type { StackSource } from '../../../compose/variables.ts';
import type { Container } from '../../../model/docker.ts';
import { COMPOSE_PROJECT, RESTORED_FROM } from '../../../model/docker-labels.ts';
import { overlaps } from '../../../model/storage.ts';
import { some } from '../../../output/format.ts';
import { archiveOf } from '../../../portainer/docker/archive.ts';
import { listServices } from '../../../portainer/docker/services.ts';
import { route } from '../../../portainer/route.ts';
import { PROXY } from '../../../toolkit/lifeline/docker.ts';
import {
  type HostRequest,
  type HostRequests,
  type Watchdog,
  withWatchdog,
} from '../../../toolkit/lifeline/watchdog.ts';
import { creationOf, designOf } from '../../containers/recreate.ts';
import { watchingServices } from '../../swarm/watch-services.ts';
import { ComposeProject, composeService } from '../runtime/compose-project.ts';
import { whatToWrite } from '../runtime/reattach.ts';
import { type Built, readBuilt, retied, tiesOf } from '../runtime/rebuild.ts';
import type { Session } from '../session.ts';
import type { StackData } from './stack-data.ts';

const STAMP = 'PORTAINER_MCP_RECREATED';

/** Refuses what would need a request of ours while the proxy is down. */
export function refuseCuttingProxy(
  { label }: Session,
  proxies: readonly string[],
  to: StackSource,
  data: StackData,
): void {
  const [services, isEditable] = [byName(servicesOf(to)), editableIn(to)];
  for (const proxy of proxies) {
    const own = data.mounts.get(proxy)?.filter(({ isReadOnly }) => !isReadOnly) ?? [];
    const unnamed = data.attachments.filter(({ service }) => service === proxy && !isEditable(service));
    const [obstacle, next] =
      !services.get(proxy)?.replicas && projectOf(to).unread.length === 0
        ? ['be removed', 'Keep that service under its name, or point PORTAINER_URL at Portainer itself.']
        : data.copies.some(({ from }) => own.some((mount) => overlaps(from, mount)))
          ? ['have to stop for the copy', 'Point PORTAINER_URL at Portainer itself for this change.']
          : unnamed.length > 0
            ? ['start on an empty volume', whatToWrite(to, unnamed)]
            : [];
    if (obstacle)
      refuse(`${proxy} in the ${label} is ${PROXY}, and would ${obstacle}. Nothing was changed.`, next ?? '');
  }
}

/** We cannot remove a proxy's container to have it made again, so it gets a variable that Compose sees change. */
export function withProxiesRecreated(
  { ctx, source: from }: Session,
  to: StackSource,
  wanted: readonly string[],
): StackSource {
  const changed = changedServices(from, to);
  const services = wanted.filter((name) => !changed.includes(name));
  if (services.length === 0 || to.type !== 'compose' || to.isFileFixed) return to;
  const set_env = new Map([[STAMP, durableValue('recreated at', () => new Date().toISOString())]]);
  const { file, variables } = applyChanges(to, { set_env, services }, ctx.policy());
  ctx.note(`${some(services)} gets the variable ${STAMP}, so that Compose itself recreates it.`);
  return { ...to, file, variables };
}

export async function watchingProxies<T>(
  session: Session,
  proxies: readonly string[],
  to: StackSource,
  work: (watchdog?: Watchdog) => Promise<T>,
): Promise<T> {
  const { ctx, environment, stack, source } = session;
  if (proxies.length === 0) return work();
  if (source.type === 'swarm') {
    const names = proxies.map((name) => `${stack.Name}_${name}`);
    const services = (await listServices(ctx, environment)).filter(({ Spec }) => names.includes(Spec.Name));
    return watchingServices(ctx, environment, services, work);
  }
  const built = await readBuilt(new ComposeProject(ctx, environment, stack.Name), source);
  const filters = { label: [`${COMPOSE_PROJECT}=${stack.Name}`], health: ['starting'] };
  const back = await wayBack(session, built, proxies, to);
  // The proxy may be waiting for a service that it depends on.
  return withWatchdog(ctx, environment, { back, patience: { short: 30, long: 300, filters } }, work);
}

const nameOf = ({ Name }: Container): string => Name.slice(1);
const post = (path: string, more: Partial<HostRequest> = {}): HostRequest => ({ method: 'POST', path, ...more });

/** Makes the old proxy again, and whatever else is missing. Other services that exist stay, as their data may have moved on. */
async function wayBack(
  session: Session,
  built: Built,
  proxies: readonly string[],
  to: StackSource,
): Promise<HostRequests> {
  const isProxy = ({ Config }: Container): boolean => proxies.includes(composeService(Config.Labels));
  const rank = (container: Container): number => 2 * tiesOf(container).length + Number(isProxy(container));
  const running = built.containers.filter(({ State }) => State.Running).sort((a, b) => rank(a) - rank(b));
  const renamed = servicesOf(to).flatMap(({ name, containerName = `${session.stack.Name}-${name}-1` }) =>
    proxies.includes(name) ? containerName : [],
  );
  const inTheWay = running.filter(isProxy).flatMap((each) => [nameOf(each), `${each.Id.slice(0, 12)}_${nameOf(each)}`]);
  const removals = [...new Set([...inTheWay, ...renamed])].map((name): HostRequest[] => [
    post(route`/containers/${name}/stop`),
    { method: 'DELETE', path: route`/containers/${name}`, query: { force: true } },
  ]);
  const networks = built.networks.map((network) => [
    post('/networks/create', { body: { ...network, CheckDuplicate: true } }),
  ]);
  const made = await Promise.all(running.map((each) => remaking(session, built, each)));
  return [...removals, ...networks, ...made.flat()];
}

async function remaking({ ctx, environment }: Session, built: Built, container: Container): Promise<HostRequests> {
  const names = new Map(built.containers.map((each) => [each.Id, nameOf(each)]));
  const { name, blueprint, imageId } = await designOf(ctx, environment, retied(container, names));
  const { config, networks } = blueprint;
  const Labels = { ...config.Labels, [RESTORED_FROM]: container.Id };
  const { body, others } = creationOf({ ...blueprint, config: { ...config, Labels } }, container);
  const { name: repo, tag, digest } = parseImage(config.Image) ?? {};
  const files = built.files[container.Id] ?? [];
  const archive = { method: 'PUT', path: route`/containers/${name}/archive`, query: { path: '/' } } as const;
  return [
    repo && !digest ? [post(route`/images/${imageId}/tag`, { query: { repo, tag } })] : [],
    [
      post('/containers/create', { query: { name }, body }),
      ...others.map((each) =>
        post(route`/networks/${each}/connect`, { body: { Container: name, EndpointConfig: networks[each] } }),
      ),
      ...(files.length > 0 ? [{ ...archive, body: await archiveOf(files) }] : []),
    ],
    [post(route`/containers/${name}/start`)],
  ];
}
