// The command that starts an edge agent on a new device.
import { randomUUID } from 'node:crypto';
import { refuse } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Environment } from '../../model/portainer.ts';
import { serverStatus } from '../../portainer/version.ts';

export interface EdgeInstall {
  /** Portainer's address as the device will call it. */
  readonly portainerUrl: string;
  /** It holds the device's credentials. */
  command(created: Environment): string;
}

interface Agent {
  readonly version: string;
  readonly id: string;
  readonly key: string;
  /** Whether Portainer runs with an AGENT_SECRET. The command refers to it, and never holds it. */
  readonly needsSecret: boolean;
}

const HOSTS = {
  docker: { run: 'docker run -d', socket: '/var/run/docker.sock', volumes: '/var/lib/docker/volumes' },
  podman: {
    run: 'sudo podman run -d --privileged -e PODMAN=1',
    socket: '/run/podman/podman.sock',
    volumes: '/var/lib/containers/storage/volumes',
  },
};

const quoted = (word: string): string => (/^[\w./:=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export async function planEdgeInstall(
  ctx: Context,
  url: string | undefined,
  engine: keyof typeof HOSTS | 'kubernetes' = 'docker',
): Promise<EdgeInstall> {
  const [settings, { Version }] = await Promise.all([
    ctx.portainer.get<{ EdgePortainerUrl?: string; AgentSecret?: string }>('/settings'),
    serverStatus(ctx),
  ]);
  const portainerUrl = (url ?? (settings.EdgePortainerUrl || ownAddress(ctx))).trim().replace(/\/$/, '');
  if (!/^https?:\/\/[^\s|@]+$/.test(portainerUrl)) {
    refuse("For an edge device, url is Portainer's own address.", 'Write it as https://portainer.example.com:9443.');
  }
  return {
    portainerUrl,
    command({ EdgeID, EdgeKey = '' }) {
      // Unless Portainer assigns the id, it accepts the first one that it sees.
      const agent = {
        version: Version,
        id: EdgeID || randomUUID(),
        key: EdgeKey,
        needsSecret: Boolean(settings.AgentSecret),
      };
      ctx.note("The command holds the device's credentials, and is shown only this once.");
      if (agent.needsSecret)
        ctx.note("Set AGENT_SECRET in that shell first, to the value in Portainer's own environment.");
      if (portainerUrl.startsWith('https:')) {
        const change = engine === 'kubernetes' ? 'change the 0 to 1' : 'add -e EDGE_INSECURE_POLL=1';
        ctx.note(`If the device does not trust Portainer's certificate, ${change}.`);
      }
      return `Run on the device:\n${engine === 'kubernetes' ? clusterCommand(agent) : hostCommand(engine, agent)}`;
    },
  };
}

function ownAddress({ config: { url } }: Context): string {
  if (/^(localhost|127\.[\d.]+|\[::1\]|host\.docker\.internal)$/.test(new URL(url.origin).hostname)) {
    refuse(`A device cannot reach Portainer at ${url.origin}.`, "Pass url: Portainer's address as the device sees it.");
  }
  return url.origin + url.prefix;
}

function hostCommand(engine: keyof typeof HOSTS, { version, id, key, needsSecret }: Agent): string {
  const { run, socket, volumes } = HOSTS[engine];
  return [
    `${run} --name portainer_edge_agent --restart always`,
    `-v ${socket}:/var/run/docker.sock -v ${volumes}:/var/lib/docker/volumes -v /:/host -v portainer_agent_data:/data`,
    `-e EDGE=1 -e EDGE_ID=${quoted(id)} -e EDGE_KEY=${quoted(key)}${needsSecret ? ' -e AGENT_SECRET="$AGENT_SECRET"' : ''}`,
    quoted(`docker.io/portainer/agent:${version}`),
  ].join(' ');
}

function clusterCommand({ version, id, key, needsSecret }: Agent): string {
  const script = `https://downloads.portainer.io/ee${version.split('.', 2).join('-')}/portainer-edge-agent-setup.sh`;
  return `curl ${quoted(script)} | bash -s -- ${quoted(id)} ${quoted(key)} 0 "${needsSecret ? '$AGENT_SECRET' : ''}" ""`;
}
