// Shells in a pod: a container's own, and that of an ephemeral container.

import type { Pod } from '../../../model/kubernetes.ts';
import type { Cluster } from '../../../portainer/kubernetes/cluster.ts';
import { execOverChannels, hasChannels } from '../../exec/channels.ts';
import { type Company, openEphemeral } from '../../exec/ephemeral.ts';
import { SCAN_SECONDS, Unserved } from './disk.ts';
import type { Command, Shell } from './shell.ts';
import { VISIT_SECONDS, type Visit } from './visit.ts';

export interface PodAccess {
  readonly visit: Visit;
  readonly cluster: Cluster;
  readonly pod: Pod;
}

function shellIn({ visit, cluster, pod }: PodAccess, label: string, name: () => Promise<string>): Shell {
  const run: Shell['run'] = async ({ script, args, input }: Command, onFrame) => {
    if (!(await hasChannels(cluster, pod)))
      throw new Unserved('Files of pods need Portainer 2.39, and a pod and namespace not named "edge".', 'Use exec.');
    const stdin = input ? Buffer.from(input) : undefined;
    const argv = [
      'sh',
      '-c',
      `unset input; input=${stdin ? `$(head -c ${stdin.length})` : ''}\n${script}`,
      'sh',
      ...args,
    ];
    const command = { cluster, pod, container: await name(), argv, stdin, timeoutMs: (SCAN_SECONDS + 10) * 1000 };
    return (await execOverChannels(command, onFrame)).status !== undefined;
  };
  return { label, run: (command, onFrame) => visit.running(command.isChange, () => run(command, onFrame)) };
}

export const podShell = (access: PodAccess, container: string, label: string): Shell =>
  shellIn(access, label, async () => container);

/** The container is added on first use, and ended with the visit. */
export function ephemeralShell(access: PodAccess, company: Company): Shell {
  const { visit, cluster, pod } = access;
  return shellIn(access, 'an ephemeral container', () =>
    visit.once(JSON.stringify(company), async () => {
      const { name, end } = await openEphemeral(cluster, pod, company, VISIT_SECONDS);
      visit.atEnd(end);
      return name;
    }),
  );
}
