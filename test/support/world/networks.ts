// Docker networks. Joining and leaving them is with the containers.
import { reply } from '../fake-portainer.ts';
import { add, drop, fail, newHex } from './core.ts';
import { dockerRoutes, filtered } from './hosts.ts';
import { disown, own, withOwners } from './owners.ts';

export const findNetwork = ({ networks }, name) =>
  networks.find(({ Id, Name }) => Name === name || (name.length >= 12 && Id.startsWith(name)));
export const networkNamed = (host, name) => findNetwork(host, name) ?? fail(404, `network ${name} not found`);

export function createNetwork({ state, host }, body) {
  const { Name, Driver, Labels, Options, IPAM, Internal = false, Attachable = false } = body;
  if (findNetwork(host, Name)) fail(409, `network with name ${Name} already exists`);
  if (Driver === 'overlay' && !host.swarm) fail(503, 'This node is not a swarm manager.');
  return add(host.networks, {
    ...{ Id: newHex(state), Name, Driver: Driver || 'bridge', Scope: Driver === 'overlay' ? 'swarm' : 'local' },
    ...{ Labels: Labels ?? {}, Options: Options ?? {}, IPAM: { Config: IPAM?.Config ?? [] }, Internal, Attachable },
  });
}

/** A stopped container does not hold a network, and then cannot start once that is gone. */
const membersOf = (host, { Id }) =>
  host.containers.filter(
    ({ State, NetworkSettings }) =>
      State.Running && Object.values(NetworkSettings.Networks).some(({ NetworkID }) => NetworkID === Id),
  );

const isInUse = (host, network) =>
  membersOf(host, network).length > 0 ||
  Boolean(
    host.swarm?.services.some(({ Spec }) => Spec.TaskTemplate.Networks?.some(({ Target }) => Target === network.Id)),
  );

/** Removes the networks that carry a label, other than those still in use. */
export const removeNetworks = (host, label, value) =>
  drop(host.networks, (each) => each.Labels[label] === value && !isInUse(host, each));

const show = (at, network) => withOwners(at, 'network', network.Id, network, network.Labels);

export const routes = dockerRoutes({
  'GET /networks': (at) =>
    filtered(at.host.networks, at.query, { name: ({ Name }, part) => Name.includes(part) }).map((each) =>
      show(at, each),
    ),
  'GET /networks/:name'(at) {
    const network = networkNamed(at.host, at.params.name);
    const members = membersOf(at.host, network).map(({ Id, Name }) => [Id, { Name: Name.slice(1) }]);
    return { ...show(at, network), Containers: Object.fromEntries(members) };
  },
  'POST /networks/create'(at) {
    const { Id } = createNetwork(at, at.body);
    return reply(201, { Id, Portainer: { ResourceControl: own(at.state, 'network', Id) } });
  },
  'DELETE /networks/:name'({ state, host, params }) {
    const network = networkNamed(host, params.name);
    if (['bridge', 'host', 'none'].includes(network.Name)) fail(403, `${network.Name} is a pre-defined network`);
    if (isInUse(host, network)) fail(403, `network ${network.Name} has active endpoints`);
    drop(host.networks, network);
    disown(state, 'network', network.Id);
  },
});
