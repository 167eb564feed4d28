import * as z from 'zod';

export const FORMAT_VERSION = 2;

const mount = z.object({
  path: z.string(),
  kind: z.enum(['volume', 'folder']),
  name: z.string(),
  node: z.string().optional(),
  isReadOnly: z.boolean().optional(),
  replica: z.number().optional(),
  copyOf: z.array(z.string()).readonly().optional(),
});

const runningImage = z.object({ reference: z.string(), id: z.string().optional(), digest: z.string().optional() });

/** An `image:` that a rollback tied to a digest, and what the file said before. */
const pin = z.object({ was: z.string(), pinned: z.string() });

/** All that it takes to deploy a stack again. */
const snapshot = z.object({
  name: z.string(),
  environmentId: z.number(),
  type: z.enum(['compose', 'swarm', 'kubernetes']),
  namespace: z.string().optional(),
  file: z.string(),
  variables: z.array(z.object({ name: z.string(), value: z.string() })),
  git: z
    .object({
      url: z.string(),
      reference: z.string(),
      path: z.string(),
      commit: z.string(),
      username: z.string().optional(),
      sourceId: z.number().optional(),
    })
    .optional(),
  /** By service. */
  images: z.record(z.string(), runningImage),
  pins: z.record(z.string(), pin),
  /** By service. Format 1 has none. */
  mounts: z.record(z.string(), z.array(mount).readonly()).default({}),
  /** The number of replicas of each Swarm service, which may differ from the file's. Format 1 has none. */
  scales: z.record(z.string(), z.number()).default({}),
  /** Portainer's own fields (auto-update, prune, Business settings), to create a deleted stack as it was. */
  settings: z.record(z.string(), z.unknown()),
});

export const revisionFile = snapshot.extend({
  format: z.literal([1, FORMAT_VERSION]),
  savedAt: z.iso.datetime(),
  /** What led to this state. `found` is a state that someone else left. */
  event: z.enum(['found', 'deploy', 'update', 'rollback', 'delete']),
  /** Names what changed, never a value. */
  summary: z.string(),
  /** The id of the Portainer user who deleted the stack. */
  deletedBy: z.number().optional(),
});
export type Pin = z.infer<typeof pin>;
export type Snapshot = z.infer<typeof snapshot>;
export type RevisionEvent = Pick<z.infer<typeof revisionFile>, 'event' | 'summary' | 'deletedBy'> & {
  /** That makes a new revision, although all that a revision holds may be as before. */
  readonly changesData?: boolean;
};
export type Revision = z.infer<typeof revisionFile> & { number: number };
