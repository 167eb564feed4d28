import type * as z from 'zod';
import type { Effect } from '../base/call.ts';
import type { Journal } from '../base/journal.ts';
import type { Answer } from '../output/render.ts';
import type { Result } from '../output/result.ts';
export type Shape = Readonly<Record<string, z.ZodType>>;

export interface ToolDefinition<Input extends Shape = Shape, Unlisted extends Shape = Shape> {
  readonly title: string;
  /** What the tool answers, and when to use another. Every word costs tokens in every conversation. */
  readonly description: string;
  readonly effect: Effect;
  readonly input: Input;
  /** Arguments that are accepted but not published, such as another server's spelling. */
  readonly unlisted?: Unlisted;
  /** Marks a read that returns plain text, so `select`, `limit` and `offset` are not published. */
  readonly returnsText?: boolean;
  /** Marks a read that returns one object, so `limit` and `offset` are not published. */
  readonly returnsObject?: boolean;
  /** Marks a write that has nothing to preview. Every other gets the argument `dry_run`. */
  readonly hasNoDryRun?: boolean;
  /** The arguments in which the handler restores masks. A mask in any other argument of a write is refused. */
  readonly restoresMasks?: readonly string[];
}

export type Handler<Input extends Shape> = (args: z.output<z.ZodObject<Input>>) => Promise<Result>;

export type { Answer };

/** A journal as the life of a call sees it. */
export interface CallJournal extends Journal {
  readonly hasChanged: boolean;
  /** Puts it on disk now, so that other servers know its id. */
  store(): Promise<void>;
  /** Throws if what the tool made of this run is not the write's outcome. */
  conclude(): void;
  end(answer: Answer, isHeard: boolean): Promise<void>;
}

export interface JournalSource {
  open(tool: string, args: Readonly<Record<string, unknown>>, apiKey: string): CallJournal;
  /** Lets the caller's unfinished writes go first. */
  catchUp(): Promise<void>;
  /** What the caller has not been told about them, once. */
  news(): Promise<string[]>;
}

/** All that a module sees of the MCP server. */
export interface ToolServer {
  registerTool<Input extends Shape, Unlisted extends Shape = Record<never, z.ZodType>>(
    name: string,
    definition: ToolDefinition<Input, Unlisted>,
    handler: Handler<Input & Unlisted>,
  ): void;
  /** Runs another tool's handler as a part of the current call. */
  invoke(name: string, args: Readonly<Record<string, unknown>>): Promise<Result>;
}
