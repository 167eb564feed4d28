// What an engine says about itself and its disk.
import { containerSummary } from './containers.ts';
import { dockerRoutes } from './hosts.ts';
import { IMAGE_BYTES, imageSummary } from './images.ts';
import { showVolume, usersOfVolume } from './volumes.ts';

export const routes = dockerRoutes({
  'GET /info': ({ host: { name, swarm } }) => ({
    ...{ Name: name, ServerVersion: '26.1.5', OSType: 'linux', Architecture: 'x86_64', NCPU: 4, MemTotal: 2 ** 33 },
    Swarm: swarm
      ? { LocalNodeState: 'active', ControlAvailable: true, NodeID: swarm.nodes[0].ID, Cluster: { ID: swarm.ID } }
      : { LocalNodeState: 'inactive', ControlAvailable: false },
  }),
  'GET /events': () => '',
  'GET /system/df': (at) => ({
    LayersSize: at.host.images.length * IMAGE_BYTES,
    Images: at.host.images.map((each) => imageSummary(at.host, each)),
    Containers: at.host.containers.map((each) => ({ ...containerSummary(at, each), SizeRw: 0 })),
    Volumes: at.host.volumes.map((each) => ({
      ...showVolume(at, each),
      UsageData: { Size: Object.values(each.files).join('').length, RefCount: usersOfVolume(at.host, each).length },
    })),
    BuildCache: at.host.buildCache > 0 ? [{ Size: at.host.buildCache }] : [],
  }),
  'POST /build/prune'({ host }) {
    const SpaceReclaimed = host.buildCache;
    host.buildCache = 0;
    return { SpaceReclaimed };
  },
});
