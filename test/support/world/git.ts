// Git repositories, and Portainer's ways to reach them. From 2.43 a shared source holds the address and the login.
// A stack or a template keeps a `git`: its reference, path and commit, with a `sourceId` or a `connection` of its own.
import { reply } from '../fake-portainer.ts';
import { byId, drop, fail, failureOf, insert, isAtLeast, mapValues, sha, without } from './core.ts';
import { NO_ROUTE } from './hosts.ts';

const keyOf = (url) => url.toLowerCase().replace(/(\.git)?\/?$/, '');

/** Pushes changed files to a reference. A new reference starts from main. */
export function commit(state, url, files, reference = 'refs/heads/main') {
  state.repositories[keyOf(url)] ??= { password: null, references: {} };
  const { references } = state.repositories[keyOf(url)];
  references[reference] = { ...(references[reference] ?? references['refs/heads/main']), ...files };
}

export function clone(state, { URL, Authentication }, reference) {
  const { password, references } =
    state.repositories[keyOf(URL ?? '')] ?? fail(500, 'Unable to clone: repository not found');
  if (password && Authentication?.Password !== password) fail(500, 'Invalid git credential: authentication failed');
  const files = references[!reference || reference === 'HEAD' ? 'refs/heads/main' : reference];
  if (!files) fail(500, `Unable to clone: couldn't find remote ref "${reference}"`);
  return { files: { ...files }, hash: sha(JSON.stringify(files)).slice(0, 40) };
}

export const sourceById = (state, id) => byId(state.sources, id, 'source');
export const connectionOf = (state, git) => git.connection ?? sourceById(state, git.sourceId);

/** The login in a stack's or a template's request. A blank password means that of `stored`. */
export const loginIn = (body, stored = undefined) =>
  body.RepositoryAuthentication
    ? { Username: body.RepositoryUsername, Password: body.RepositoryPassword || (stored?.Password ?? '') }
    : null;

function twinOf(state, source) {
  const identity = ({ URL, Authentication }) => [keyOf(URL), Authentication?.Username, Authentication?.Password].join();
  return state.sources.find((each) => each.id !== source.id && identity(each) === identity(source));
}

const addSource = (state, connection, name, access = { public: false, users: [], teams: [] }) =>
  insert(state, 'sources', { name: name || keyOf(connection.URL).split('/').at(-1), ...connection, access }, 'id');

/** The part of `git` that says how to connect. */
export function linkTo(state, connection) {
  if (!isAtLeast(state, 43)) return { connection };
  return { sourceId: (twinOf(state, connection) ?? addSource(state, connection)).id };
}

/** Clones what a request to create a stack or a template names. */
export function checkOut(state, body, ConfigFilePath) {
  const source = isAtLeast(state, 43) && body.SourceID ? sourceById(state, body.SourceID) : undefined;
  const given = { URL: body.RepositoryURL, Authentication: loginIn(body), TLSSkipVerify: body.TLSSkipVerify ?? false };
  const ReferenceName = body.RepositoryReferenceName ?? '';
  const { files, hash } = clone(state, source ?? given, ReferenceName);
  const link = source ? { sourceId: source.id } : linkTo(state, given);
  return { files, git: { ...link, ReferenceName, ConfigFilePath, ConfigHash: hash } };
}

export function gitConfig(state, git, showsPassword = false) {
  if (!git) return null;
  const { URL, TLSSkipVerify, Authentication: login } = connectionOf(state, git);
  const Authentication = login && { ...login, Password: showsPassword ? login.Password : '' };
  return { ...without(git, 'connection', 'sourceId'), URL, TLSSkipVerify, Authentication };
}

const usersOf = (list, { id }) => list.filter(({ git }) => git?.sourceId === id);

const workflowsOf = (state, source) => usersOf(state.stacks, source).map(({ Id, Name }) => ({ id: Id, name: Name }));

/** How often Portainer looks for a stack's new commits. From 2.44 the stack's own interval is stored and never read. */
export const pollingOf = (state, { git, AutoUpdate }) =>
  (isAtLeast(state, 44) ? connectionOf(state, git).interval : AutoUpdate?.Interval) || 'off';

function showSource(state, source) {
  const { id, name, URL, TLSSkipVerify, Authentication, access } = source;
  const workflows = workflowsOf(state, source);
  const authentication = Authentication ? { username: Authentication.Username } : undefined;
  const connection = { tlsSkipVerify: TLSSkipVerify, authentication };
  return {
    id,
    name,
    type: 'git',
    url: URL,
    status: 'healthy',
    ...(isAtLeast(state, 44) ? { interval: source.interval || undefined } : { usedBy: workflows.length, workflows }),
    connection,
    access,
  };
}

/** An empty login removes the stored one, and an empty password blanks it. */
function changed(source, { url, tlsSkipVerify, interval = source.interval, authentication: login }) {
  const { URL, TLSSkipVerify = false, Authentication: stored = null } = source;
  const merged = login && {
    Username: login.username ?? stored?.Username,
    Password: login.password ?? stored?.Password,
  };
  const Authentication = !login ? stored : Object.keys(login).length > 0 ? merged : null;
  return { ...source, URL: url ?? URL, TLSSkipVerify: tlsSkipVerify ?? TLSSkipVerify, Authentication, interval };
}

function unique(state, source) {
  return twinOf(state, source) ? fail(409, 'A source with that address and login exists') : source;
}

function tried(state, connection) {
  const error = failureOf(() => clone(state, connection));
  return { success: !error, error };
}

const on = (handle) => (request) => handle(request, sourceById(request.state, request.params.id));

const sourceRoutes = {
  'GET /gitops/sources': ({ state }) =>
    state.sources.map((each) => ({ ...showSource(state, each), usedBy: usersOf(state.stacks, each).length })),
  'GET /gitops/sources/:id/workflows': on(({ state }, source) =>
    isAtLeast(state, 44) ? workflowsOf(state, source) : NO_ROUTE,
  ),
  'GET /gitops/sources/:id': on(({ state }, source) => showSource(state, source)),
  'POST /gitops/sources/git'({ state, body }) {
    const access = { public: body.public ?? false, users: body.userAccesses ?? [], teams: body.teamAccesses ?? [] };
    return reply(201, showSource(state, addSource(state, unique(state, changed({}, body)), body.name, access)));
  },
  'POST /gitops/sources/test': ({ state, body }) => tried(state, changed({}, body)),
  'POST /gitops/sources/:id/test': on(({ state, body }, source) => tried(state, changed(source, body))),
  'PUT /gitops/sources/:id': on(({ state, body }, source) =>
    showSource(state, Object.assign(source, unique(state, changed(source, body)), { name: body.name || source.name })),
  ),
  'PUT /gitops/sources/:id/access': on(({ state, body }, source) => {
    source.access = { public: body.public ?? false, users: body.users ?? [], teams: body.teams ?? [] };
    return { ...showSource(state, source), git: { Authentication: source.Authentication } };
  }),
  'DELETE /gitops/sources/:id': on(({ state }, source) => {
    if (usersOf([...state.stacks, ...state.templates], source).length > 0) fail(409, 'The source is in use');
    drop(state.sources, source);
  }),
};

export const routes = {
  ...mapValues(sourceRoutes, (handle) => (request) => (isAtLeast(request.state, 43) ? handle(request) : NO_ROUTE)),
  'POST /gitops/repo/file/preview'({ state, body }) {
    const source = isAtLeast(state, 43) && body.SourceID ? sourceById(state, body.SourceID) : undefined;
    const { files } = clone(state, source ?? { URL: body.Repository, Authentication: body }, body.Reference);
    return { FileContent: files[body.TargetFile] ?? fail(500, `open ${body.TargetFile}: no such file or directory`) };
  },
};
