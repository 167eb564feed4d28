// A backup is a volume on the host. A label describes it, and so does about.json within it:
//   about.json   this description
//   checks       the checksum of each file, and each entry's kind, mode, owner and size
//   extras       the times of folders and the owners of links, for unpacking an archive
//   data/<n>     the copy of part n
import * as z from 'zod';
import { groupBy, sum } from '../base/collections.ts';
import { tryParseJson } from '../base/json.ts';
import type { Volume } from './docker.ts';
import { nodeOf } from './docker-labels.ts';
import type { Storage } from './storage.ts';

export const BACKUP_LABEL = 'portainer-mcp.backup';
export const BACKUP_FORMAT = 1;
export const AUTOMATIC_BACKUPS_KEPT = 2;
export const DAYS_AUTOMATIC_BACKUPS_ARE_KEPT = 14;

const part = z.object({
  kind: z.enum(['volume', 'folder']),
  name: z.string().min(1),
  isFile: z.boolean().optional(),
  bytes: z.number(),
  /** Where services had it. */
  uses: z.array(z.object({ service: z.string(), path: z.string(), replica: z.number().optional() })).readonly(),
});

const description = z.object({
  format: z.literal(BACKUP_FORMAT),
  name: z.string().regex(/^[\w.-]+$/),
  subject: z.object({ kind: z.enum(['stack', 'container', 'service', 'volume']), name: z.string().min(1) }),
  createdAt: z.iso.datetime(),
  /** Asked for, made before an update, or made of what a restore replaced. */
  reason: z.enum(['request', 'update', 'restore']),
  /**
   * The state that it belongs to: when a stack's revision was saved, which outlasts a change of the stack's id, or a
   * container's or service's id. What a restore throws away belongs to none, unless it leaves that state too.
   */
  revision: z.string().optional(),
  /** By service. */
  images: z.record(z.string(), z.object({ reference: z.string(), id: z.string().optional() })),
  /** On a Swarm, each node that held data has a volume of this name, with its own parts. */
  pieces: z.int().min(1),
  parts: z.array(part).readonly(),
  /** The paths that were left out, in words. */
  skipped: z.array(z.string()).readonly(),
});

export type Part = z.infer<typeof part>;
export type Description = z.infer<typeof description>;

export interface Piece {
  /** The volume that holds it. */
  readonly name: string;
  readonly node?: string;
  readonly parts: readonly Part[];
}

export interface Backup extends Omit<Description, 'parts' | 'pieces'> {
  readonly pieces: readonly Piece[];
  /** False where a node's piece is not among them. */
  readonly isWhole: boolean;
}

/** Undefined for anything else, a later format too. */
export const parseDescription = (text = ''): Description | undefined => description.safeParse(tryParseJson(text)).data;

export const isBackupVolume = ({ Labels }: Volume): boolean => Labels?.[BACKUP_LABEL] !== undefined;

/** Newest first. */
export function backupsAmong(volumes: readonly Volume[]): Backup[] {
  return [...groupBy(volumes.filter(isBackupVolume), ({ Name }) => Name)]
    .flatMap(([name, same]) => {
      const found = same.flatMap((volume) => {
        const about = parseDescription(volume.Labels?.[BACKUP_LABEL]);
        return about ? { about, name, node: nodeOf(volume), parts: about.parts } : [];
      });
      const about = found[0]?.about;
      return about ? { ...about, name, pieces: found, isWhole: found.length === about.pieces } : [];
    })
    .sort((a, b) => b.createdAt.localeCompare(a.createdAt));
}

export const volumeOf = ({ name, node }: Piece): Storage => ({ kind: 'volume', name, node });
export const partsOf = ({ pieces }: Pick<Backup, 'pieces'>): Part[] => pieces.flatMap(({ parts }) => parts);
export const bytesOf = (parts: readonly Pick<Part, 'bytes'>[]): number => sum(parts.map(({ bytes }) => bytes));

export const isOf = ({ subject }: Backup, { kind, name }: Backup['subject']): boolean =>
  subject.kind === kind && subject.name === name;

export const isExpired = ({ reason, createdAt }: Backup): boolean =>
  reason === 'update' && Date.now() - Date.parse(createdAt) > DAYS_AUTOMATIC_BACKUPS_ARE_KEPT * 86_400_000;
