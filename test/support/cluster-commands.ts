// The real kubectl and helm, for objects that other tools have made.
import { execFile, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchDirectory } from './client.ts';
import { hostWide } from './live.ts';
import { inCluster } from './live-cluster.ts';

const isInstalled = (command) => !spawnSync(command, ['--help']).error;
const areReady = () => process.env.KUBECONFIG && ['kubectl', 'helm'].every(isInstalled);

/** Options for `describe`. KUBECONFIG must lead to the disposable cluster that Portainer has. */
export const withCommands = {
  ...inCluster,
  skip: inCluster.skip || hostWide.skip || (!areReady() && 'it needs kubectl, helm and KUBECONFIG'),
};

export async function runIn(space, command, args, input) {
  // Portainer 2.39 leaves an empty login file in a home that it shares, which the helm command cannot read.
  const env = { ...process.env, HELM_REGISTRY_CONFIG: join(scratchDirectory(), 'logins.json') };
  const running = promisify(execFile)(command, ['-n', space.name, ...args], { env });
  running.child.stdin.end(input);
  return (await running).stdout;
}
