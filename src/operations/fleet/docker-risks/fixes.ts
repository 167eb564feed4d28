// The call that removes a risk, which depends on who made the container: a stack's file, git, Compose by hand, or nobody.
import { remedyEdits, remedyInWords } from '../../../compose/remedy-edits.ts';
import type { StackSource } from '../../../compose/variables.ts';
import { type Exposure, type Fix, LIMITS_LOG, RESTARTS } from '../../../health/checks/docker-risks.ts';
import { type Finding, type NextCall, remembered } from '../../../health/checks/finding.ts';
import type { StackFacts } from '../../../health/checks/stacks.ts';
import type { ContainerSummary } from '../../../model/docker.ts';
import { maskFile } from '../../../secrets/file.ts';
import { MASK } from '../../../secrets/mask.ts';
import { stackNameFor } from '../../../toolkit/take-over-call.ts';
import { readScene } from '../../stacks/takeover/original.ts';
import { standaloneSource } from '../../stacks/takeover/plan.ts';
import type { Engine } from '../docker.ts';
import type { Visit } from '../sweep.ts';

type Advice = Pick<Finding, 'first' | 'next'>;

/** Each costs a few requests. Past this many, the fix is the takeover alone. */
const MOST_GENERATED = 12;
const FILE_WITHIN_MS = 8000;

export class Fixes {
  readonly #generated = new Map<string, Promise<StackSource | undefined>>();
  readonly #masked = remembered((source: StackSource) => maskFile(source.file, this.visit.ctx.policy()));

  constructor(
    private readonly visit: Visit,
    private readonly engine: Engine,
    private readonly stacks: readonly StackFacts[],
  ) {}

  /** `alike` are further services of the subject's stack that get the same remedy. */
  async adviceFor({ subject, isPortainer }: Exposure, fix: Fix, alike: readonly string[]): Promise<Advice> {
    const { kind, name, stack, service = name } = subject;
    const record = this.stacks.find((each) => each.subject.kind === 'stack' && each.subject.name === stack);
    const isService = kind === 'service';
    const inspect: NextCall = record
      ? ['stack_inspect', { stack }]
      : isService
        ? ['docker_list', { kind: 'services', name }]
        : ['container_inspect', { container: name }];
    if (fix.kind === 'by hand') return { next: inspect };
    if (fix.kind === 'restart')
      return {
        next: isService
          ? ['service_update', { service: name, action: 'restart' }]
          : ['container_control', { container: [name], action: 'restart' }],
      };
    if (isPortainer && fix.kind !== 'new password' && fix !== RESTARTS)
      return { first: `It carries our connection, so on the host: ${remedyInWords(fix)}. See`, next: inspect };
    if (stack && !record)
      return {
        first: 'Its file is not in Portainer. Change it there, or take it over and ask again:',
        next: ['stack_deploy', { stack, from: stack }],
      };
    if (fix.kind === 'new password') {
      const set_env = fix.variables.map((variable) => `${variable}=${MASK}`);
      const first = 'With a new password in place of the mask:';
      if (record) return { first, next: ['stack_update', { stack, services: [service], set_env }] };
      return { first, next: [`${kind}_update`, { [kind]: name, set_env }] };
    }
    const data = fix.kind === 'name volume' ? 'copy' : undefined;
    const words = `${remedyInWords(fix)} for ${[service, ...alike].join(', ')}`;
    if (record) {
      const { source } = record;
      const edits =
        source && !source.isFileFixed ? remedyEdits(this.#masked(source), [service, ...alike], fix) : undefined;
      if (edits?.every(({ find, replace }) => find === replace))
        return {
          first: 'Its file is right. To discard what was set by hand:',
          next: ['stack_update', { stack, recreate: true, services: [service, ...alike] }],
        };
      if (edits) return { next: ['stack_update', { stack, edits, data }] };
      return source?.isFileFixed
        ? { first: `In git, ${words}; then`, next: ['stack_update', { stack, data }] }
        : { first: `With stack_update, ${words}. See`, next: inspect };
    }
    if (isService) return { first: `With the docker command, ${words}. See`, next: inspect };
    if (fix === RESTARTS) return { next: ['container_update', { container: name, restart_policy: RESTARTS.value }] };
    if (fix === LIMITS_LOG) return { next: ['container_update', { container: name, log_limit: '30m' }] };
    const source = await this.#fileOf(name);
    const edits = source && remedyEdits(this.#masked(source), [name], fix);
    const takeOver = { stack: stackNameFor(name), from: name };
    return edits
      ? { next: ['stack_deploy', { ...takeOver, edits, data }] }
      : { first: 'Make it a stack, then ask again:', next: ['stack_deploy', takeOver] };
  }

  /** The file that a takeover would make of a standalone container. */
  #fileOf(name: string): Promise<StackSource | undefined> | undefined {
    const { ctx, environment } = this.visit;
    const all = this.engine.containers;
    const generate = async (own: ContainerSummary[]): Promise<StackSource> =>
      standaloneSource(
        await readScene(
          ctx,
          environment,
          own,
          all.map(({ summary }) => summary),
        ),
        stackNameFor(name),
      );
    if (!this.#generated.has(name) && this.#generated.size < MOST_GENERATED)
      this.#generated.set(
        name,
        this.visit
          .inSpareTime(FILE_WITHIN_MS, () =>
            generate(all.flatMap(({ subject, summary }) => (subject.name === name ? summary : []))),
          )
          .catch(() => undefined),
      );
    return this.#generated.get(name);
  }
}
