import pLimit from 'p-limit';
import { messageOf, ToolError, toolError } from '../../base/errors.ts';
import { canonicalImage } from '../../base/image-reference.ts';
import { REQUESTS_AT_ONCE } from '../../base/limits.ts';
import type { Context } from '../../context.ts';
import type { Image } from '../../model/docker.ts';
import { onNode } from '../../model/docker-labels.ts';
import type { Environment } from '../../model/portainer.ts';
import { bytes } from '../../output/format.ts';
import { type Result, text } from '../../output/result.ts';
import { reachableNodes } from '../../portainer/docker/nodes.ts';
import { shortId } from '../../portainer/docker/objects.ts';
import { inspectImage, pullImage } from '../../portainer/docker/pull.ts';
import { lock } from '../../toolkit/locks.ts';
import { write } from '../../toolkit/write.ts';

interface Copy {
  readonly node?: string;
  readonly image?: Image;
}

/** Pulls on the node `wanted`, or else on every node that an agent serves. */
export function pullOnNodes(ctx: Context, environment: Environment, name: string, wanted?: string): Promise<Result> {
  const place = (node?: string): string => `${name} on ${node ? `${node} of ` : ''}${environment.Name}`;
  const look = (node?: string): Promise<Image | undefined> => inspectImage(ctx, environment, name, onNode(node));
  async function pull({ node, image }: Copy): Promise<{ line: string; replaces: boolean }> {
    await pullImage(ctx, environment, name, { node: onNode(node) });
    const now = (await look(node)) ?? toolError(`The pull ended, but there is no ${place(node)}.`, 'Pull it again.');
    const isNew = now.Id !== image?.Id;
    const line = `${isNew ? 'Pulled' : 'Already up to date:'} ${place(node)} (${shortId(now.Id)}, ${bytes(now.Size)}).`;
    return { line, replaces: isNew && image !== undefined };
  }
  return write(ctx, {
    locks: [lock('image', canonicalImage(name), environment)],
    check: 'docker_list with kind "images"',
    read: async (): Promise<Copy[]> =>
      pLimit(REQUESTS_AT_ONCE).map(wanted ? [wanted] : await reachableNodes(ctx, environment), async (node) => ({
        node,
        image: await look(node),
      })),
    plan: (copies) => copies,
    preview: (copies) =>
      text(
        copies
          .map(({ node, image }) => `Would pull ${place(node)}, which ${image ? 'has a copy' : 'lacks it'}.`)
          .join('\n'),
      ),
    async apply(copies) {
      const limit = pLimit(REQUESTS_AT_ONCE);
      const outcomes = await Promise.allSettled(copies.map((copy) => limit(() => pull(copy))));
      const done = outcomes.flatMap((each) => (each.status === 'fulfilled' ? each.value : []));
      const failures: unknown[] = outcomes.flatMap((each) => (each.status === 'rejected' ? [each.reason] : []));
      const fault = failures.find((each) => done.length === 0 || !(each instanceof ToolError));
      if (fault) throw fault;
      return text([...done.map(({ line }) => line), ...failures.map(messageOf)].join('\n'), {
        failed: failures.length > 0,
        notes: [
          done.some(({ replaces }) => replaces) &&
            'Containers keep the old image until container_update or stack_update with pull recreates them.',
          ...failures.map((each) => each instanceof ToolError && each.next),
        ],
      });
    },
  });
}
