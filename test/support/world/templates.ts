// Custom templates. A record also holds its `file` and its `git`. The catalogue of app templates is empty.
import { byId, drop, fail, insert, isAtLeast, need, refuseTaken, without } from './core.ts';
import { checkOut, gitConfig } from './git.ts';
import { controlOf, disown, own } from './owners.ts';

const templateIn = ({ state, params }) => byId(state.templates, params.id, 'custom template');

/** Before 2.43, only the list hides the git password. */
const show = (state, template, isListed = false) => ({
  ...without(template, 'file', 'git'),
  GitConfig: gitConfig(state, template.git, !isListed && !isAtLeast(state, 43)),
  artifact: template.git?.sourceId && { files: [{ sourceId: template.git.sourceId }] },
  ResourceControl: controlOf(state, 'template', template.Id),
});

/** All that a request leaves out is erased, the git password too. */
function fieldsIn(state, body, stored = undefined) {
  need(body, 'Title', 'Description', 'Type', ...(body.Type === 3 ? [] : ['Platform']));
  refuseTaken(state.templates, 'Title', body.Title, 500, stored);
  const { Title, Description, Type, Platform = 0, Note = '', Logo = '', EdgeTemplate = false, Variables = null } = body;
  const fields = { Title, Description, Type, Platform, Note, Logo, EdgeTemplate, Variables };
  if (!body.RepositoryURL && !body.SourceID) {
    need(body, 'FileContent');
    return stored?.git ? fail(500, 'Unable to store the file') : { ...fields, file: body.FileContent, git: null };
  }
  const { files, git } = checkOut(state, body, body.ComposeFilePathInRepository || 'docker-compose.yml');
  return { ...fields, git, file: files[git.ConfigFilePath] ?? fail(500, 'The repository has no such file') };
}

export const routes = {
  'GET /templates': () => ({ version: '3', templates: [] }),
  'GET /custom_templates': ({ state }) => state.templates.map((each) => show(state, each, true)),
  'GET /custom_templates/:id': (request) => show(request.state, templateIn(request)),
  'GET /custom_templates/:id/file': (request) => ({ FileContent: templateIn(request).file }),
  'POST /custom_templates/create/:method'({ state, body }) {
    const template = insert(state, 'templates', fieldsIn(state, body));
    own(state, 'template', template.Id);
    return show(state, template);
  },
  'PUT /custom_templates/:id'(request) {
    const [{ state, body }, template] = [request, templateIn(request)];
    return show(state, Object.assign(template, fieldsIn(state, body, template)));
  },
  'DELETE /custom_templates/:id'(request) {
    drop(request.state.templates, templateIn(request));
    disown(request.state, 'template', request.params.id);
  },
};
