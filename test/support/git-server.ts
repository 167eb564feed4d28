import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { devNull, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';

const GIT_ENV = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: '1' };

export type GitServer = Awaited<ReturnType<typeof startGitServer>>;

/** Serves one repository over smart HTTP on loopback, with `files` on `main`. It needs a login unless `isPublic`. */
export async function startGitServer(files: Record<string, string>, { name = 'repo', isPublic = false } = {}) {
  const root = mkdtempSync(join(tmpdir(), 'git-server-'));
  const folder = join(root, `${name}.git`);
  const login = { username: 'deployer', password: 'CANARY-git-password' };
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args], {
      cwd: folder,
      env: GIT_ENV,
      encoding: 'utf8',
    }).trim();

  /** Commits to a branch (a new one starts from `main`) and returns the hash. */
  function commit(changed: Record<string, string>, branch = 'main') {
    if (branch !== 'main') git('checkout', '-q', ...(git('branch', '--list', branch) ? [] : ['-b']), branch);
    for (const [path, text] of Object.entries(changed)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), text);
    }
    git('add', '-A');
    git('commit', '-q', '--allow-empty', '-m', 'Change files');
    const hash = git('rev-parse', 'HEAD');
    git('checkout', '-q', 'main');
    return hash;
  }

  mkdirSync(folder);
  git('init', '-q', '-b', 'main');
  const firstCommit = commit(files);

  const server = createServer((request, response) => {
    const expected = `Basic ${btoa(`${login.username}:${login.password}`)}`;
    if (isPublic || request.headers.authorization === expected) void serve(root, request, response);
    else response.writeHead(401, { 'WWW-Authenticate': 'Basic realm="git"' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/${name}.git`,
    ...login,
    firstCommit,
    commit,
    tag: (tag: string) => void git('tag', tag),
    /** From now on only this password is accepted. */
    changePassword(password: string) {
      login.password = password;
    },
    async close() {
      server.closeAllConnections();
      await once(server.close(), 'close');
      rmSync(root, { recursive: true, force: true });
    },
  };
}

/** Runs `git http-backend` as a CGI program. */
async function serve(root: string, request: IncomingMessage, response: ServerResponse) {
  const url = new URL(request.url ?? '/', 'http://localhost');
  const backend = spawn('git', ['http-backend'], {
    stdio: ['pipe', 'pipe', 'ignore'],
    env: {
      ...GIT_ENV,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      REQUEST_METHOD: request.method,
      PATH_INFO: url.pathname,
      QUERY_STRING: url.search.slice(1),
      CONTENT_TYPE: request.headers['content-type'],
      HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    },
  });
  // The backend may answer and exit before it has read the body.
  request.pipe(backend.stdin).on('error', () => {});
  const output = await buffer(backend.stdout);
  const split = output.indexOf('\r\n\r\n');
  const lines = output.subarray(0, split).toString().split('\r\n');
  const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
  response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(split + 4));
}
