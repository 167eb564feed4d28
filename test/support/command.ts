import { execFile } from 'node:child_process';
import { BUNDLE } from './client.ts';

/** Runs the built command to its end, with only these environment variables. */
export function runCommand(args, env = {}, input = '') {
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [BUNDLE, ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.end(input);
  });
}
