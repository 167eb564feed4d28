// Breaking the link to a real Portainer, and killing the server.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';

/**
 * A gateway in front of `target`. `gateway.intercept({ method, url })` may return a fault: a function of
 * `{ pass, reset, response }`, where `pass()` hands the request on and resolves to Portainer's reply.
 */
export async function faultyGateway(t, target) {
  const gateway = { intercept: () => undefined, downUntil: 0 };
  const server = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    const reset = () => void request.socket.resetAndDestroy();
    if (Date.now() < gateway.downUntil) return reset();
    const body = await buffer(request);
    const pass = () =>
      new Promise((resolve, reject) => {
        const client = target.startsWith('https') ? https : http;
        client
          .request(target + url, { method, headers, agent: false }, resolve)
          .on('error', reject)
          .end(body);
      });
    const forward = async () => {
      const reply = await pass();
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    };
    await (gateway.intercept({ method, url }) ?? forward)({ pass, reset, response }).catch(reset);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return Object.assign(gateway, { url: `http://127.0.0.1:${server.address().port}` });
}

export const LINK_FAULTS = {
  'drop the request': async ({ reset }) => reset(),
  'drop the reply': async ({ pass, reset }) => buffer(await pass()).then(reset),
  // Portainer is still at work on it.
  'answer 504': async ({ pass, response }) => {
    pass().then(buffer, () => {});
    response.writeHead(504, { 'content-type': 'text/html' }).end('<html><title>504 Gateway Time-out</title></html>');
  },
};

/** The servers and guardians that use this state folder. It needs Linux. */
function processesOf(stateDir) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`STATE_DIR=${stateDir}\0`) ? Number(pid) : [];
    } catch {
      return [];
    }
  });
}

/** Kills the server, and its guardian with it. */
export function cutPower(stateDir) {
  for (let pids = processesOf(stateDir); pids.length > 0; pids = processesOf(stateDir))
    for (const pid of pids.reverse())
      try {
        process.kill(pid, 'SIGKILL');
      } catch {}
}

export const unfinishedIn = (stateDir) =>
  readdirSync(stateDir, { recursive: true }).filter((name) => name.endsWith('.jsonl'));
