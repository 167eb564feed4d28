import { activeCall, type Call, currentCall } from './base/call.ts';
import { refuse, toolError } from './base/errors.ts';
import type { Config } from './config.ts';
import type { LogSink } from './log.ts';
import { createLog, type Log } from './log.ts';
import { Api } from './portainer/api.ts';
import { createClient } from './portainer/client.ts';
import type { Request } from './portainer/link.ts';
import type { Policy } from './secrets/mask.ts';

export interface Context {
  readonly config: Config;
  /** Portainer's API, under `/api`, with the current call's credential and cancellation. */
  readonly portainer: Api;
  readonly log: Log;
  readonly toolError: typeof toolError;
  readonly refuse: typeof refuse;
  /** Removes these values from all text in the current call's answer. */
  conceal(values: Iterable<string>): void;
  /** Adds a line to the notes of the current call's answer. */
  note(text: string): void;
  /** Says what the call is doing, in progress notifications and in a "still running" answer. */
  progress(doing: string): void;
  /** What masking must hide right now. */
  policy(): Policy;
}

// Masking a shorter header value, such as "1", would damage ordinary text.
const SHORTEST_CREDENTIAL = 8;

/** Refuses a change that the operator's limits forbid. It reads through the context, and so cannot be imported here. */
type Vet = (ctx: Context, change: Request) => Promise<void>;

export function createContext(config: Config, vet: Vet, logSink?: LogSink): Context {
  const basePolicy: Policy = {
    expose: config.exposeValues,
    plain: config.exposePlainValues,
    concealed: [],
    credentials: [config.apiKey ?? '', ...Object.values(config.headers)].filter(
      (value) => value.length >= SHORTEST_CREDENTIAL,
    ),
  };
  // Masking caches its work for each policy, so one is reused until the call conceals more.
  const policies = new WeakMap<Call, Policy>();
  const policy = (): Policy => {
    const call = activeCall();
    if (!call?.concealed.size) return basePolicy;
    if (policies.get(call)?.concealed.length !== call.concealed.size) {
      policies.set(call, { ...basePolicy, concealed: [...call.concealed] });
    }
    return policies.get(call) ?? basePolicy;
  };
  const log = createLog(config, policy, logSink);
  const ctx: Context = {
    config,
    portainer: new Api(createClient(config, log, (change) => vet(ctx, change))),
    log,
    toolError,
    refuse,
    policy,
    conceal(values) {
      for (const value of values) currentCall().concealed.add(value);
    },
    note(text) {
      currentCall().notes.add(text);
    },
    progress(doing) {
      currentCall().doing = doing;
    },
  };
  return ctx;
}
