// Portainer's certificate and its plain HTTP port. A change to either restarts it.

import { currentCall, poll, readAs, sleep } from '../../base/call.ts';
import { messageOf, refuse, toolError } from '../../base/errors.ts';
import type { Context } from '../../context.ts';

export interface Ssl {
  httpEnabled: boolean;
  Cert?: string;
  Key?: string;
}

const TIME_TO_STOP_MS = 1500;
const TIME_TO_ANSWER_MS = 10_000;

export async function checkSsl(ctx: Context, next: Ssl, current: Ssl): Promise<void> {
  if (current.httpEnabled && !next.httpEnabled && ctx.config.url.origin.startsWith('http:')) {
    refuse('Switching off HTTP would cut the connection that this server uses.', 'Point PORTAINER_URL at HTTPS first.');
  }
  if (next.Cert || next.Key) {
    const { createSecureContext } = await import('node:tls');
    try {
      if (!next.Cert || !next.Key) throw new Error('one is missing');
      createSecureContext({ cert: next.Cert, key: next.Key });
    } catch (error) {
      refuse(`SSL.Cert and SSL.Key are not a pair: ${messageOf(error)}.`, 'Send both, in PEM form.');
    }
  } else if (next.httpEnabled === current.httpEnabled) return;
  ctx.note('An SSL change restarts Portainer.');
}

export async function storeSsl(ctx: Context, { Cert, Key, httpEnabled }: Ssl, current: Ssl): Promise<void> {
  const changed = {
    ...(Cert && { Cert, Key }),
    ...(httpEnabled !== current.httpEnabled && { HTTPEnabled: httpEnabled }),
  };
  if (Object.keys(changed).length === 0) return;
  await ctx.portainer.put('/ssl', changed);
  ctx.progress('waiting for Portainer to restart');
  await sleep(TIME_TO_STOP_MS);
  const failure = await poll(
    // A certificate that we do not trust would otherwise be waited out like a dead link.
    () =>
      readAs(currentCall().apiKey, TIME_TO_ANSWER_MS, () => ctx.portainer.get('/ssl')).then(() => undefined, messageOf),
    (message) => message === undefined,
  );
  if (failure) {
    toolError(
      `Portainer took the SSL change, and has not answered since: ${failure}`,
      'Start it if it has no restart policy, and check that this server trusts its certificate.',
    );
  }
}
