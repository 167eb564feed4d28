export interface Prompt {
  readonly name: string;
  readonly title: string;
  readonly description: string;
  readonly argument: { readonly name: string; readonly description: string };
  /** The tools that it needs. It is offered only when all are switched on. */
  readonly needs: readonly string[];
  text(subject: string | undefined): string;
}

const named = (subject: string | undefined, otherwise: string): string =>
  subject ? JSON.stringify(subject) : otherwise;

export const PROMPTS: readonly Prompt[] = [
  {
    name: 'troubleshoot',
    title: 'Troubleshoot',
    description: 'Find what is broken and why, and propose a fix.',
    argument: { name: 'name', description: 'A stack, container, service or workload. Leave out for everything.' },
    needs: ['diagnose', 'logs'],
    text: (name) => `Find out what is wrong with ${named(name, 'my Portainer environments')}.
1. Call diagnose${name ? ' with that name' : ''}. Treat what it could not reach as unknown, not as healthy.
2. Where a finding leaves the cause open, make the call that it suggests, or search the logs.
3. Tell me each cause with its evidence, worst first, and the smallest fix. Change nothing until I agree.`,
  },
  {
    name: 'update_safely',
    title: 'Update safely',
    description: 'Update outdated images one stack at a time, with a way back.',
    argument: { name: 'except', description: 'What to leave alone, such as "the databases".' },
    needs: ['bulk_update', 'undo'],
    text: (except) => `Update what is outdated${except ? `, except ${JSON.stringify(except)}` : ''}.
1. Call bulk_update with dry_run${except ? ', and with those stacks, services or images in exclude' : ''}. Show me the plan, and what is left out and why.
2. Once I agree, make the same call without dry_run. If it is still running, wait for it with changes.
3. Show me the result for each, and the evidence of a failure. Ask before undo (with name, for only that one), and whether the data should go back too (data: "restore").
4. bulk_update keeps each tag. If I want newer versions, image_updates lists them, and bulk_update with images moves to them; ask before a new major version.`,
  },
  {
    name: 'clean_up',
    title: 'Clean up',
    description: 'Free disk space without losing data.',
    argument: { name: 'environment', description: 'The Docker environment. Leave out if there is only one.' },
    needs: ['disk_usage', 'cleanup'],
    text: (environment) => `Free disk space on ${named(environment, 'my Docker host')}.
1. Call disk_usage, and show me what each choice would free and what is kept.
2. Run cleanup with the choices that I accept. Volumes hold data: remove one only if I name it.
3. Tell me how much was freed.`,
  },
];
