// New content for a secret or config, under the same name. Swarm can neither change nor rename one, nor delete one that
// is in use. So its users move to a stand-in with the new content, it is made again, and they move back.
import { isUtf8 } from 'node:buffer';
import { durableRandom } from '../../base/durable.ts';
import { messageOf, refuse, ToolError, toolError } from '../../base/errors.ts';
import { applyEdits, type Edit } from '../../compose/changes.ts';
import type { Context } from '../../context.ts';
import type { Labels, Service, SwarmFile } from '../../model/docker.ts';
import { STANDS_IN_FOR } from '../../model/docker-labels.ts';
import { some } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { docker } from '../../portainer/docker/engine.ts';
import { copyOwners } from '../../portainer/docker/owners.ts';
import { judgeServices, sendSpec } from '../../portainer/docker/swarm.ts';
import { LostReply, orMissing } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import { maskedFileDiff } from '../../secrets/diff.ts';
import { maskFile, restoreFile } from '../../secrets/file.ts';
import { environmentById } from '../../toolkit/environments.ts';
import { lock, serviceLocks } from '../../toolkit/locks.ts';
import { currentTrail, type WayBack } from '../../toolkit/undo/trail.ts';
import { describeService } from '../../toolkit/waiting/services.ts';
import { endWithDiff } from '../../toolkit/with-diff.ts';
import { write } from '../../toolkit/write.ts';
import { type LabelChange, mergeLabels } from './nodes.ts';
import { planRollOut, readService, rollOut } from './roll-out.ts';
import { checkRotation, readVersions, type Subject, usesAny, type Versions } from './rotation-plan.ts';
import { type ContainerEdit, usesOf, withUses } from './service-files.ts';

const ROLLOUT_LIMIT_MS = 60 * 60_000;
/** Swarm takes names of 64 characters. */
const LONGEST_STEM = 50;

export interface FileEdit extends LabelChange {
  readonly content?: string;
  readonly edits?: Edit[];
}

const bytesOf = ({ Data }: SwarmFile['Spec']): Buffer => Buffer.from(Data ?? '', 'base64');

/** Edits work on the masked text, as file_read shows it. A stand-in that is left over has had them already. */
function contentAfter(ctx: Context, { Spec }: SwarmFile, { content, edits = [] }: FileEdit): string {
  const stored = bytesOf(Spec).toString();
  if (content === undefined && Spec.Labels?.[STANDS_IN_FOR]) return stored;
  return restoreFile(applyEdits(content ?? maskFile(stored, ctx.policy()), edits), stored, ctx.policy());
}

function wayBack({ environment, kind, name }: Subject, { model, content }: Wanted, change: FileEdit): WayBack {
  const old = bytesOf(model.Spec);
  if (kind === 'secret') return { cannot: 'Docker never returns the old content' };
  if (!isUtf8(old) || change.add_labels?.size || change.remove_labels?.length)
    return { cannot: 'only the text of a config is kept' };
  const args = { kind, name, environment: environmentById(environment.Id), content: old.toString() };
  return { steps: [{ call: { tool: 'docker_save', args }, left: { content } }] };
}

/** Only of edits, whose text the caller has seen: elsewhere a config's data is hidden whole. */
async function diffOf(ctx: Context, { model, content }: Wanted, { edits }: FileEdit): Promise<string[]> {
  if (!edits?.length) return [];
  const stored = bytesOf(model.Spec).toString();
  const sent = applyEdits(maskFile(stored, ctx.policy()), edits);
  return [await maskedFileDiff(stored, content, ctx.policy(), sent)].filter(Boolean);
}

export function rotateFile(ctx: Context, subject: Subject, change: FileEdit): Promise<Result> {
  const { environment, kind, name } = subject;
  return write(ctx, {
    locks: [lock(kind, name, environment)],
    check: `docker_list with kind "${kind}s"`,
    read: () => readVersions(ctx, subject),
    async plan(versions) {
      const model = await checkRotation(ctx, subject, versions);
      const { left } = currentTrail();
      if (left && left.content !== bytesOf(model.Spec).toString())
        refuse(`The config ${name} has been changed since.`, 'Undo that first, or change it with docker_save.');
      const { [STANDS_IN_FOR]: _, ...labels } = mergeLabels(model.Spec.Labels, change);
      const wanted = { model, labels, content: contentAfter(ctx, model, change) };
      return {
        ...wanted,
        diff:
          change.content === undefined && !model.Spec.Labels?.[STANDS_IN_FOR] ? await diffOf(ctx, wanted, change) : [],
      };
    },
    alsoLocks: (_, { users }) => users.flatMap((service) => serviceLocks(environment, service)),
    wayBack: (wanted) => wayBack(subject, wanted, change),
    preview({ diff }, { users }) {
      const restarts = `Would restart twice, one service at a time: ${some(
        users.map(({ Spec }) => Spec.Name),
        50,
      )}.`;
      const lines = [`Would replace the content of the ${kind} ${name} on ${environment.Name}.`];
      return endWithDiff(ctx, text([...lines, users.length > 0 ? restarts : 'No service uses it.'].join('\n')), diff);
    },
    async apply(wanted, versions) {
      const result = await new Rotation(ctx, subject, versions, wanted).run();
      return endWithDiff(ctx, result, result.failed ? [] : wanted.diff);
    },
  });
}

interface Wanted {
  readonly model: SwarmFile;
  readonly labels: Labels;
  readonly content: string;
}

class Rotation {
  /** How each service that was moved stands, by its id. */
  private readonly states = new Map<string, string>();
  private readonly moved = new Set<Service>();
  /** Those that were down before, and so say nothing about the new content. */
  private wereDown = new Set<string>();
  private readonly stillDown = new Set<string>();

  constructor(
    private readonly ctx: Context,
    private readonly subject: Subject,
    private readonly old: Versions,
    private readonly wanted: Wanted,
  ) {}

  async run(): Promise<Result> {
    const { ctx, old, wanted } = this;
    const { environment, kind, name } = this.subject;
    const judged = await judgeServices(ctx, environment, (service) => usesAny(service, kind, old.files));
    const down = judged.filter(
      ({ verdict }) => verdict.level === 'fault' && (verdict.running === 0 || verdict.state === 'restarting'),
    );
    this.wereDown = new Set(down.map(({ service }) => service.ID));
    const standInName = `${name.slice(0, LONGEST_STEM)}-next-${durableRandom('stand-in', 3)}`;
    const standIn = await this.create(standInName, { ...wanted.labels, [STANDS_IN_FOR]: name });
    try {
      await this.moveAll(old.files, standIn);
      // The one of that name goes last, so that it is still there to go back to if another cannot go.
      for (const file of old.files.toReversed()) await this.remove(file);
    } catch (error) {
      return this.putBack(standIn, error);
    }
    try {
      await this.moveAll([standIn], await this.create(name, wanted.labels));
      await this.remove(standIn);
    } catch (error) {
      toolError(
        `Every user of the ${kind} ${name} has the new content, some still under the name ${standInName}: ${messageOf(error)}`,
        'Correct that, and make the same call again to finish.',
      );
    }
    await this.forgetEarlierSpecs();
    const head = `Replaced the content of the ${kind} ${name} on ${environment.Name}.`;
    return text([head, ...this.states.values()].join('\n'), {
      failed: this.stillDown.size > 0,
      notes: [
        this.stillDown.size > 0 && `Down before this too: ${some([...this.stillDown])}. See why with diagnose.`,
        old.users.length === 0
          ? 'No service uses it.'
          : 'Each service restarted twice: Swarm frees a name only while it is unused.',
      ],
    });
  }

  private async create(Name: string, Labels: Labels): Promise<SwarmFile> {
    const { environment, kind } = this.subject;
    const { model, content } = this.wanted;
    const engine = docker(this.ctx, environment);
    await engine.post(`/${kind}s/create`, {
      ...model.Spec,
      Name,
      Labels,
      Data: Buffer.from(content).toString('base64'),
    });
    return engine.get<SwarmFile>(route`/${kind}s/${Name}`);
  }

  private async remove({ ID }: SwarmFile): Promise<void> {
    await orMissing(docker(this.ctx, this.subject.environment).delete(route`/${this.subject.kind}s/${ID}`));
  }

  /** Gives `to` the owners and the users of `from`. */
  private async moveAll(from: readonly SwarmFile[], to: SwarmFile): Promise<void> {
    const { kind, name } = this.subject;
    const { model } = this.wanted;
    await copyOwners(this.ctx, { ...model, Id: model.ID, kind, name }, to);
    const edit: ContainerEdit = (container) => {
      const uses = usesOf(container, kind).map((use) =>
        from.some(({ ID }) => ID === use.id) ? { ...use, id: to.ID, name: to.Spec.Name } : use,
      );
      return withUses(container, kind, uses);
    };
    for (const user of this.old.users) {
      const { service, isUp } = await this.move(user, edit);
      const hasMoved = !usesAny(service, kind, from);
      if (!hasMoved || !(isUp || this.wereDown.has(user.ID)))
        toolError(`${this.states.get(user.ID)}\n`, 'See why with diagnose.');
    }
  }

  private async move(user: Service, edit: ContainerEdit): Promise<{ service: Service; isUp: boolean }> {
    const { ctx } = this;
    const { environment, kind } = this.subject;
    const service = await readService(ctx, environment, user.ID);
    const change = { service: user.ID, edit };
    const plan = await planRollOut(ctx, environment, service, change);
    this.moved.add(user);
    const { now } = await rollOut(ctx, environment, service, change, { ...plan, limitMs: ROLLOUT_LIMIT_MS });
    for (const note of plan.data.notes) ctx.note(note);
    // Its log may hold the old secret, which Swarm tells nobody, so that it cannot be masked.
    this.states.set(user.ID, describeService(kind === 'secret' ? { ...now, evidence: [] } : now));
    const isUp = now.outcome === 'ok' || now.outcome === 'finished';
    this.stillDown[isUp ? 'delete' : 'add'](user.Spec.Name);
    return { service: now.service, isUp };
  }

  private async putBack(standIn: SwarmFile, cause: unknown): Promise<Result> {
    if (!(cause instanceof ToolError) || cause instanceof LostReply) throw cause;
    const { kind, name } = this.subject;
    const failure = `The new content of the ${kind} ${name} did not work: ${cause.problem.trim()}`;
    try {
      for (const user of [...this.moved].reverse()) {
        const uses = usesOf(user.Spec.TaskTemplate.ContainerSpec, kind);
        await this.move(user, (container) => withUses(container, kind, uses));
      }
      await this.remove(standIn);
    } catch (error) {
      toolError(
        `${failure}\nGoing back failed too: ${messageOf(error)}\nBoth contents are kept, the new one as ${standIn.Spec.Name}.`,
        'Correct that, and call again with the content that is wanted.',
      );
    }
    await this.forgetEarlierSpecs();
    const lines = [failure, `${name} has its old content, and every service is back on that.`, ...this.states.values()];
    return text(lines.join('\n'), { failed: true, notes: ['Correct that and call again.'] });
  }

  /** The spec that a rollback would return to names the stand-in, which is gone. Sending the present one replaces it. */
  private async forgetEarlierSpecs(): Promise<void> {
    for (const { ID } of this.moved)
      await orMissing(sendSpec(this.ctx, this.subject.environment, ID, ({ Spec }) => Spec));
  }
}
