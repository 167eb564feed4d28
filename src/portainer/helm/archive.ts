// The hooks and CRDs of a chart that is not installed yet. No route of Portainer's shows them, so its archive is read.
import { gunzipSync } from 'node:zlib';
import { currentCall } from '../../base/call.ts';
import type { Context } from '../../context.ts';
import type { ChartExtras, Hook } from '../../model/helm.ts';
import { dispatcherTo } from '../dispatcher.ts';
import { exchange } from '../exchange.ts';
import { crdsIn, isCrdFile, MOST_UNPACKED_BYTES } from './record.ts';

const DOWNLOAD_LIMIT_MS = 8000;
const MOST_REDIRECTS = 3;
/** Where most public repositories keep their archives. */
const GITHUB = /^https:\/\/(github\.com|[\w-]+\.githubusercontent\.com)$/;

/** `address` is as the repository's index gives it. Undefined where it may not be fetched, or is not there. */
export async function archivedExtras(
  ctx: Context,
  repository: string,
  address: string,
  release: string,
): Promise<ChartExtras | undefined> {
  const archive = await download(ctx, new URL(address, `${repository}/`), new URL(repository).origin);
  if (!archive) return undefined;
  const { unpackTar } = await import('modern-tar');
  const entries = await unpackTar(gunzipSync(archive, { maxOutputLength: MOST_UNPACKED_BYTES }));
  const files = entries.map(({ header: { name }, data }) => ({
    path: name,
    inChart: name.slice(name.indexOf('/') + 1),
    text: () => new TextDecoder().decode(data),
  }));
  const templates = files.filter(({ inChart }) => /^(charts\/[^/]+\/)*templates\/(.+\/)?[^_/][^/]*$/.test(inChart));
  return {
    hooks: templates.flatMap(({ path, text }) => hooksIn(path, text(), release)),
    crds: files.filter(({ inChart }) => isCrdFile(inChart)).flatMap(({ text }) => crdsIn(text())),
  };
}

async function download(ctx: Context, first: URL, home: string): Promise<Buffer | undefined> {
  // A team server's users must not reach its own network through it.
  const mayFetch = ({ origin }: URL): boolean => GITHUB.test(origin) || (origin === home && !currentCall().user);
  for (let [url, redirects] = [first, 0]; mayFetch(url) && redirects <= MOST_REDIRECTS; redirects++) {
    const { origin } = url;
    const request = { origin, path: url.pathname + url.search, method: 'GET', headers: {} };
    const reply = await exchange(await dispatcherTo(ctx.config, { origin }), {
      ...request,
      timeoutMs: DOWNLOAD_LIMIT_MS,
    });
    if (reply.status === 200) return reply.body;
    if (typeof reply.headers.location !== 'string') return undefined;
    url = new URL(reply.headers.location, url);
  }
  return undefined;
}

/** A template is not YAML yet, so this goes by its lines. A name that needs rendering is left out. */
function hooksIn(path: string, template: string, release: string): Hook[] {
  return template.split(/^---/m).flatMap((document) => {
    const events = /^[ \t]*["']?helm\.sh\/hook["']?[ \t]*:(.*)/m.exec(document)?.[1];
    if (events === undefined) return [];
    const kind = /^kind:[ \t"']*(\w+)/m.exec(document)?.[1] ?? 'object';
    const written = /^[ \t]+name:(.*)/m.exec(document)?.[1] ?? '';
    const name = /^[\s"']*([\w.-]+)[\s"']*$/.exec(written.replace(/\{\{-? *\.Release\.Name *-?\}\}/g, release))?.[1];
    return { kind, name, path, events: events.match(/(pre|post)-[a-z]+|test/g) ?? [] };
  });
}
