import type { Effect } from '../base/call.ts';
import { refuse } from '../base/errors.ts';
import { nearest } from '../base/names.ts';
import type { Context } from '../context.ts';
import type { Result } from '../output/result.ts';
import { type Arguments, argumentParser } from './arguments.ts';
import { flag, view } from './inputs.ts';
import { type Answer, type Caller, runTool } from './run.ts';
import { type PlainSchema, plainSchema } from './schema.ts';
import type { Handler, JournalSource, Shape, ToolDefinition, ToolServer } from './types.ts';

export interface ListedTool {
  name: string;
  title: string;
  description: string;
  inputSchema: PlainSchema;
  annotations: Record<'readOnlyHint' | 'destructiveHint' | 'idempotentHint' | 'openWorldHint', boolean>;
}

interface Tool {
  readonly definition: ToolDefinition;
  readonly handler: Handler<Shape>;
  parse?: (raw: Arguments) => Arguments;
}

/** The tools that are switched on. It knows nothing of the SDK or of transports. */
export class Registry implements ToolServer {
  readonly #ctx: Context;
  readonly #journals: JournalSource;
  readonly #tools = new Map<string, Tool>();
  readonly #switchedOff = new Map<string, string>();
  #listed?: ListedTool[];

  constructor(ctx: Context, journals: JournalSource) {
    this.#journals = journals;
    this.#ctx = ctx;
  }

  registerTool<Input extends Shape, Unlisted extends Shape>(
    name: string,
    definition: ToolDefinition<Input, Unlisted>,
    handler: Handler<Input & Unlisted>,
  ): void {
    if (this.#tools.has(name)) throw new Error(`The tool ${name} is registered twice`);
    if (this.#ctx.config.readOnly && definition.effect !== 'read') {
      this.#switchedOff.set(name, 'This server is read-only: its operator set PORTAINER_READ_ONLY.');
    } else {
      this.#tools.set(name, { definition, handler: handler as Handler<Shape> });
    }
  }

  /** A stand-in for modules that are switched off, so that calling their tools says how to switch them on. */
  switchedOff(reason: string): ToolServer {
    return {
      registerTool: (name) => void this.#switchedOff.set(name, reason),
      invoke: (name) => this.#refuseUnknown(name),
    };
  }

  effectOf(name: string): Effect | undefined {
    return this.#tools.get(name)?.definition.effect;
  }

  list(): ListedTool[] {
    this.#listed ??= [...this.#tools].map(([name, { definition }]) => ({
      name,
      title: definition.title,
      description: definition.description,
      inputSchema: plainSchema(publishedInput(definition)),
      annotations: {
        readOnlyHint: definition.effect === 'read',
        destructiveHint: definition.effect !== 'read',
        idempotentHint: definition.effect !== 'write',
        openWorldHint: false,
      },
    }));
    return this.#listed;
  }

  call(name: string, raw: Arguments, caller: Caller = {}): Promise<Answer> {
    return runTool(this.#ctx, this.#journals, caller, () => {
      const { definition, handler, args: parsed } = this.#prepare(name, raw);
      const { dry_run, ...args } = parsed;
      return { tool: name, definition, handler, raw, args, isDryRun: dry_run === true };
    });
  }

  invoke(name: string, raw: Arguments): Promise<Result> {
    const { handler, args } = this.#prepare(name, raw);
    return handler(args);
  }

  #prepare(name: string, raw: Arguments): Tool & { args: Arguments } {
    const tool = this.#tools.get(name) ?? this.#refuseUnknown(name);
    const { definition, handler } = tool;
    tool.parse ??= argumentParser(name, publishedInput(definition), unlistedInput(definition));
    return { definition, handler, args: tool.parse(raw) };
  }

  #refuseUnknown(name: string): never {
    const reason = this.#switchedOff.get(name);
    if (reason) refuse(`${name} is switched off.`, reason);
    return refuse(
      `There is no tool "${name.slice(0, 80)}".`,
      `Nearest: ${nearest(name, [...this.#tools.keys()]).join(', ')}.`,
    );
  }
}

const unlistedInput = ({ effect, unlisted }: ToolDefinition): Shape => ({
  ...(effect === 'read' && view),
  ...unlisted,
});

function publishedInput({ input, effect, returnsText, returnsObject, hasNoDryRun }: ToolDefinition): Shape {
  if (returnsObject) return { ...input, select: view.select };
  if (effect === 'read') return returnsText ? input : { ...input, ...view };
  return hasNoDryRun ? input : { ...input, dry_run: flag };
}
