// One way to reach files. Several may lead to the same file, and each says when it cannot serve.

import { ToolError } from '../../../base/errors.ts';
import { NoHelper } from '../../../toolkit/helper.ts';

export interface Entry {
  /** Absolute, with every link on the way followed. In a listing, only the name. */
  readonly path: string;
  readonly kind: 'file' | 'folder' | 'link' | 'special' | 'missing';
  readonly size: number;
  readonly mode: number;
  /** In Unix seconds. */
  readonly modifiedAt: number;
  readonly owner?: { readonly uid: number; readonly gid: number };
  readonly link?: string;
}

export const missing = (path: string): Entry => ({ path, kind: 'missing', size: 0, mode: 0, modifiedAt: 0 });

/** Which lines of a file, or names of a folder, are asked for. */
export interface Window {
  /** In lower case. A line must hold one of them. */
  readonly words?: readonly string[];
  readonly offset: number;
  readonly limit: number;
  readonly isFromEnd: boolean;
}

export interface Listing {
  readonly entries: readonly Entry[];
  readonly total: number;
  readonly isPartial?: boolean;
}

/** The lines that a scan needs. It may be given more. */
export type Lines =
  { readonly from: number; readonly count: number } | { readonly words: readonly string[]; readonly around: number };

/** Returning false ends the scan. */
export type OnLine = (number: number, text: string) => boolean;

export interface Replacement {
  readonly file: Entry;
  /** Undefined where there is no file, or is to be none. */
  readonly before?: Buffer;
  readonly after?: Buffer;
}

export interface Disk {
  find(path: string): Promise<Entry>;
  read(file: Entry, from: number, length: number): Promise<Buffer>;
  /** False if time ran out first. */
  scan(file: Entry, lines: Lines, onLine: OnLine): Promise<boolean>;
  list(folder: Entry, window: Window): Promise<Listing>;
  /** False, with nothing written, if the file no longer holds `before`. It is safe to repeat. */
  replace(change: Replacement): Promise<boolean>;
}

export const SCAN_SECONDS = 25;
export const MOST_LINKS = 40;

/** This way does not lead to the file. Nothing was passed on, and another way may. */
export class Unserved extends ToolError {}

const isUnserved = (error: unknown): error is ToolError => error instanceof Unserved || error instanceof NoHelper;

export function orUnserved(error: unknown): undefined {
  if (!isUnserved(error)) throw error;
  return undefined;
}

/** The result of the first disk that serves. */
export async function onFirst<T>(disks: readonly Disk[], work: (disk: Disk) => Promise<T>): Promise<T> {
  const causes: ToolError[] = [];
  for (const disk of disks) {
    try {
      return await work(disk);
    } catch (error) {
      if (!isUnserved(error)) throw error;
      causes.push(error);
    }
  }
  const said = (part: 'problem' | 'next'): string => [...new Set(causes.map((cause) => cause[part]))].join(' ').trim();
  throw new Unserved(said('problem'), said('next') || 'See its state with diagnose.');
}
