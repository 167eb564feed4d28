// Getting one change to take effect once: when its reply is lost, the state tells whether to send it again.
import { currentCall, isLooking, poll } from '../../base/call.ts';
import { parseJson } from '../api.ts';
import type { Reply } from '../exchange.ts';
import { LostReply, replyFailure } from '../failure.ts';
import { isBroken, type Link, type Request } from '../link.ts';
import { DOCKER_RULES } from './docker.ts';
import { KUBERNETES_RULES } from './kubernetes.ts';
import { RECORD_RULES } from './records.ts';
import type { Inferred, Inquiry, Rule } from './rule.ts';
import { STACK_RULES } from './stacks.ts';

const RULES: readonly Rule[] = [...DOCKER_RULES, ...KUBERNETES_RULES, ...STACK_RULES, ...RECORD_RULES];
const MOST_SENDS = 6;
const PATIENCE_MS = 1000;

const replyOf = ({ status = 200, body = {} }: Inferred): Reply => ({
  status,
  headers: { 'content-type': 'application/json' },
  body: Buffer.from(JSON.stringify(body)),
  isInferred: true,
});

export class Delivery {
  private readonly rule?: Rule;
  private readonly inquiry: Inquiry;

  constructor(
    private readonly link: Link,
    private readonly request: Request,
  ) {
    this.rule = RULES.find(
      ({ methods, path, onlyIf }) =>
        methods.includes(request.method) && path.test(request.path) && onlyIf?.(request.query) !== false,
    );
    const parts = this.rule?.path.exec(request.path)?.slice(1) ?? [];
    this.inquiry = { request, parts, look: (path) => this.look(path) };
  }

  async witness(): Promise<unknown> {
    return this.rule?.witness?.(this.inquiry);
  }

  /** For a change that an earlier run was about to send, or had sent. */
  async resume(witness: unknown): Promise<Reply> {
    // Nothing tells that it had no effect.
    if (!this.rule?.outcome && !isLooking()) currentCall().committed = true;
    const inferred = await this.infer(witness, 'the server ended', 0);
    if (inferred) return inferred;
    if (await this.rule?.isPartlyDone?.(this.inquiry, witness)) currentCall().committed = true;
    return this.send(witness, true);
  }

  async send(witness: unknown, isRepeated = false): Promise<Reply> {
    const { link, request } = this;
    const { journal } = currentCall();
    const isFirst = !journal?.hasBegun;
    await journal?.beforeChange();
    for (let sends = 1; ; sends++) {
      const sentAt = Date.now();
      const attempt = await link.attempt(request, true);
      if (!isBroken(attempt)) {
        // The earlier one may have been under way after all, and be what this one fails on.
        const isDoubtful = attempt.status >= 400 && (isRepeated || sends > 1);
        if (isDoubtful && this.rule?.ifDone?.includes(attempt.status)) return replyOf({});
        return (isDoubtful && (await this.infer(witness, 'it was sent again', 0))) || attempt;
      }
      if (!attempt.mayHaveArrived && isFirst && sends === 1) throw attempt.cause;
      if (attempt.mayHaveArrived) {
        const inferred = await this.infer(witness, attempt.cause.problem, Date.now() - sentAt);
        if (inferred) return inferred;
      } else await link.awaitPortainer();
      if (sends === MOST_SENDS) throw attempt.cause;
    }
  }

  /** Undefined if the change has not taken effect. */
  private async infer(witness: unknown, cause: string, waitedMs: number): Promise<Reply | undefined> {
    const { rule, request, inquiry } = this;
    currentCall().hasLostReply = true;
    await this.link.awaitPortainer();
    if (!rule) throw new LostReply(request.method, request.path, cause);
    const read = async (): Promise<Inferred | undefined> => rule.outcome?.(inquiry, witness, waitedMs);
    const inferred = rule.outcome && (await poll(read, Boolean, rule.patienceMs ?? PATIENCE_MS));
    if (!inferred) return undefined;
    if (!isLooking()) currentCall().committed = true;
    return replyOf(inferred);
  }

  private async look<T>(address: string): Promise<T | undefined> {
    const [path = '', query] = address.split('?');
    const { environment, headers = {} } = this.request;
    const node = Object.entries(headers).filter(([name]) => name === 'x-portaineragent-target');
    const request = { method: 'GET', path, environment, query: new URLSearchParams(query) } as const;
    const reply = await this.link.read({ ...request, headers: Object.fromEntries(node) });
    // A standard user is denied what no longer exists. A route that does not exist is the change's own to report.
    if (reply.status >= 400 && reply.status < 500) return undefined;
    if (reply.status >= 300) throw replyFailure(reply, request);
    return parseJson<T | null>(reply) ?? undefined;
  }
}
