// The real kubectl and helm, for objects that other tools have made.
import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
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
  const running = promisify(execFile)(command, ['-n', space.name, ...args]);
  running.child.stdin.end(input);
  return (await running).stdout;
}
