import { durableOnce } from '../../base/durable.ts';
import { refuse, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';
import type { Result } from '../../output/result.ts';
import { text } from '../../output/result.ts';
import { maskListedLines } from '../../secrets/listed-lines.ts';
import { write } from '../../toolkit/write.ts';
import type { PodTarget } from '../kubernetes/locate.ts';
import { execInContainer } from './container.ts';
import type { Executed, Run } from './output.ts';
import { execInPod } from './pod.ts';
import { besideContainer, besidePod } from './toolbox.ts';

/** Gives `work` the way to run commands, for as long as it takes. */
type Host = (work: (run: Run) => Promise<Executed>) => Promise<Executed>;

export interface Exec extends PodTarget {
  readonly command: string | string[];
  readonly user?: string;
  readonly toolbox?: boolean;
  readonly timeout_seconds?: number;
}

export function execCommand(ctx: Context, args: Exec): Promise<Result> {
  return write(ctx, {
    // Commands do not queue behind each other.
    locks: [],
    resource: `command in ${args.pod ?? args.workload ?? args.container}`,
    check: 'another exec',
    wayBack: () => ({ cannot: '', mayOnlyRead: true }),
    read: async () => undefined,
    plan: () => hostOf(ctx, args),
    async apply(host) {
      const outcome = await host((run) => durableOnce('exec', () => runCommand(run, args.command), cutOff));
      const lacking = args.toolbox || args.pod || args.workload ? undefined : lackingClient(args.command, outcome);
      if (!lacking) return report(ctx, outcome, args);
      const beside = { ...args, toolbox: true };
      ctx.note(`${outcome.target} has no ${lacking}.`);
      const again = hostOf(ctx, beside)((run) => durableOnce('toolbox', () => runCommand(run, args.command), cutOff));
      return report(ctx, await again, beside);
    },
  });
}

const cutOff = async (): Promise<never> =>
  toolError(
    'The server ended while the command ran, so its output and exit code are lost. It was not run again.',
    'Check its effect before repeating it.',
  );

function hostOf(ctx: Context, args: Exec): Host {
  const { container, pod, workload, namespace, user, toolbox, timeout_seconds = DEFAULT_SECONDS } = args;
  if (pod || workload) {
    if (user) refuse('Kubernetes cannot run a command as another user.', 'Leave out user.');
    if (toolbox) return (work) => besidePod(ctx, args, timeout_seconds, work);
    return (work) => work((words) => execInPod(ctx, args, words, timeout_seconds * 1000));
  }
  if (!container || namespace)
    refuse('Nothing was named to run it in.', 'Pass container for Docker, or pod or workload.');
  const target = { ...args, container };
  if (toolbox) return (work) => besideContainer(ctx, target, timeout_seconds, work);
  return (work) => work((words) => execInContainer(ctx, target, words, timeout_seconds * 1000));
}

/** What the runtime prints, in place of the command's output, when it could not start it. */
function startFailure({ stdout, stderr, exitCode }: Executed): string | undefined {
  const refusal = /^(OCI runtime exec failed|unable to find user|Error: .*OCI runtime attempted to invoke).*/;
  return exitCode === 0 ? undefined : refusal.exec(stdout + stderr)?.[0];
}

/** One call of a network client, which neither reads nor writes a file. Beside the container, it has the same effect. */
const LONE_CLIENT = /^\s*(curl|nslookup|ping|nc)(?: +[\w%+=:,./?{}'" -]*)?$/;
const USES_FILES =
  /file:| (-[a-zA-Z]*[oOTKDcE](?! *\/dev\/null)|--(output|remote-name|upload-file|config|cookie-jar|dump-header|cert))/;

/** The client that the command consists of, if the container lacks it. Nothing has run then. */
function lackingClient(command: string | string[], outcome: Executed): string | undefined {
  const line = [command].flat().join(' ');
  const program = LONE_CLIENT.exec(line)?.[1];
  const isMissing = outcome.exitCode === NOT_FOUND || /not found/.test(startFailure(outcome) ?? '');
  return isMissing && !USES_FILES.test(line) ? program : undefined;
}

async function runCommand(run: Run, command: string | string[]): Promise<Executed> {
  if (typeof command !== 'string') return run(command);
  const outcome = await run(['sh', '-c', command]);
  if (!/["`]sh["`]/.test(startFailure(outcome) ?? '')) return outcome;
  // Some images have no shell, and plain words need none.
  if (/^[\w@%+=:,./ -]+$/.test(command)) return run(command.trim().split(/ +/));
  return toolError(
    `${outcome.target} has no shell.`,
    `${USE_TOOLBOX} For a program of its own, pass command as a JSON array, such as ["app", "--version"].`,
  );
}

function report(
  ctx: Context,
  outcome: Executed,
  { toolbox, timeout_seconds: seconds = DEFAULT_SECONDS }: Exec,
): Result {
  const { target, stdout, stderr, exitCode, timedOut, wasEnded } = outcome;
  const failure = startFailure(outcome);
  if (failure)
    toolError(
      `The command did not start in ${target}: ${failure.trim()}.`,
      `Check the program and the user.${toolbox ? '' : ` ${USE_TOOLBOX}`}`,
    );
  const head = timedOut
    ? `Timed out after ${seconds} s in ${target}, and ${wasEnded ? 'was ended' : 'may still be running'}.`
    : `Exit code ${exitCode ?? 'unknown'} in ${target}.`;
  // The shorter comes first, so that a cut never hides it.
  const streams = Object.entries({ stdout, stderr })
    .filter(([, output]) => output)
    .sort(([, a], [, b]) => a.length - b.length)
    .map(([name, output]) => `--- ${name}\n${maskListedLines(output.replace(/\r?\n$/, ''), ctx.policy())}`);
  return text([head, ...(streams.length > 0 ? streams : ['No output.'])].join('\n'), {
    failed: timedOut,
    whenCut: 'Narrow it with grep, head or tail.',
    notes: [
      timedOut &&
        `Raise timeout_seconds${toolbox ? '' : ', or run it in the background with its output sent to a file'}.`,
      exitCode === NOT_FOUND && !toolbox && USE_TOOLBOX,
    ],
  });
}

const DEFAULT_SECONDS = 30;
const NOT_FOUND = 127;
const USE_TOOLBOX = 'Pass toolbox: true for a shell with curl and busybox, on its network and volumes.';
