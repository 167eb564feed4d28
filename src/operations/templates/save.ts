import { refuse } from '../../base/errors.ts';
import { applyChanges, describeChanges, type FileChanges } from '../../compose/changes.ts';
import type { Values } from '../../compose/interpolation.ts';
import { isManifest, swarmOnlySetting } from '../../compose/services.ts';
import type { Context } from '../../context.ts';
import type { StackType } from '../../model/stacks.ts';
import type { CustomTemplate, CustomVariable } from '../../model/templates.ts';
import { some } from '../../output/format.ts';
import type { Result } from '../../output/result.ts';
import { markChanged, repositoryKey } from '../../portainer/git-sources.ts';
import { fetchFile, fullReferences, type Repository, repositoryFields } from '../../portainer/stacks/git.ts';
import { customTemplates, templateRepository } from '../../portainer/templates.ts';
import { maskedFileDiff } from '../../secrets/diff.ts';
import { checkFile } from '../../toolkit/check-file.ts';
import { deleteNoun } from '../../toolkit/nouns/delete.ts';
import { defineNoun, pathOf } from '../../toolkit/nouns/noun.ts';
import { type SaveArguments, saveNoun } from '../../toolkit/nouns/save.ts';
import { neverReturned } from '../../toolkit/undo/merges.ts';
import { endWithDiff } from '../../toolkit/with-diff.ts';
import { type GitArguments, openRepository } from '../git-sources/open.ts';
import { readCustomTemplate, TEMPLATE_TYPES, templateFile, templateType } from './catalogue.ts';
import { asPlaceholders, asReferences, placeholderNames, replacePlaceholders } from './placeholders.ts';

const LINUX = 1;

const templates = defineNoun<CustomTemplate>({
  noun: 'custom template',
  listTool: 'template_list',
  path: '/custom_templates',
  name: ({ Title }) => Title,
  id: ({ Id }) => Id,
  aliases: ({ Id }) => [`custom:${Id}`],
  list: async (ctx) => (await customTemplates(ctx)).map(({ stored }) => stored),
});

interface TemplateChanges extends SaveArguments, FileChanges, Partial<GitArguments> {
  readonly description?: string;
  readonly note?: string;
  readonly logo?: string;
  readonly type?: StackType;
  readonly edge?: boolean;
  readonly defaults?: Values;
}

interface Stored {
  readonly template: CustomTemplate;
  readonly content: string;
  readonly git?: Repository;
}

const typeOf = (stored: CustomTemplate): StackType => templateType({ kind: 'custom', stored });

const changesFile = ({ content, edits, images, set_env, unset_env }: FileChanges): boolean =>
  Boolean(content ?? (edits?.length || images?.size || set_env?.size || unset_env?.length));

export async function saveTemplate(ctx: Context, args: TemplateChanges): Promise<Result> {
  let before = '';
  let diff: string[] = [];
  const saved = await saveNoun<CustomTemplate, Stored>(ctx, templates, args, {
    blank: {
      template: { Id: 0, Title: '', Description: '', Type: TEMPLATE_TYPES.compose, Platform: LINUX },
      content: '',
    },
    async load({ Id }) {
      const template = await readCustomTemplate(ctx, Id);
      const content = await templateFile(ctx, template);
      before ||= content;
      return { template: template.stored, content, git: templateRepository(template) };
    },
    async merge(current, Title) {
      const { lines, ...file } = await mergeFile(ctx, current, args);
      [before, diff] = [current.content, args.create ? [] : lines];
      return {
        ...file,
        template: await mergeSettings(ctx, { ...current.template, Title }, file.content, before, args),
      };
    },
    alwaysSet: [
      ...(changesFile(args) ? ['file'] : []),
      ...(args.git_token ? ['git_token'] : []),
      ...(args.defaults?.keys() ?? []),
    ],
    whyNoUndo: ({ template, git }) =>
      args.git_token
        ? neverReturned('git_token')
        : template.Id > 0 && !git && args.repository && 'Portainer cannot take a template back out of git',
    // The line about the file gives way to its diff.
    unlisted: ['file'],
    describe: (stored) => ({ ...describe(stored), file: stored.content === before ? 'kept' : 'changed' }),
    create: (next) => send(ctx, 'post', `${templates.path}/create/${next.git ? 'repository' : 'string'}`, next),
    update: (next) => send(ctx, 'put', pathOf(templates, next.template), next),
  });
  return endWithDiff(ctx, saved, diff);
}

function describe({ template, git }: Stored): object {
  const variables = template.Variables ?? [];
  return {
    name: template.Title,
    description: template.Description,
    note: template.Note || undefined,
    logo: template.Logo || undefined,
    type: typeOf(template),
    edge: template.EdgeTemplate || undefined,
    inputs: variables.map(({ name }) => name),
    // Under this key, the values are masked like any variable's.
    default_env: variables.flatMap(({ name, defaultValue: value }) => (value ? { name, value } : [])),
    repository: git?.URL,
    reference: git?.ReferenceName || undefined,
    file_path: git?.ConfigFilePath,
    git_username: git?.Authentication?.Username,
    git_token: git?.Authentication?.Password || undefined,
  };
}

/** An update erases every field that it is not sent, those of Business Edition included. */
async function send(
  ctx: Context,
  method: 'post' | 'put',
  path: string,
  { template, content, git }: Stored,
): Promise<void> {
  const file = git
    ? { ...repositoryFields(git), ComposeFilePathInRepository: git.ConfigFilePath }
    : { FileContent: content };
  const { GitConfig: _, ...fields } = template;
  const stored = await ctx.portainer[method]<CustomTemplate>(path, { ...fields, ...file });
  const sourceId = templateRepository({ kind: 'custom', stored })?.SourceID;
  if (sourceId) markChanged(sourceId);
}

async function mergeFile(
  ctx: Context,
  current: Stored,
  args: TemplateChanges,
): Promise<Omit<Stored, 'template'> & { lines: string[] }> {
  if (current.git || args.repository) {
    if (changesFile(args))
      refuse("This template's file lives in git.", 'Commit the change there, then save the template again.');
    const { repository: git, file: content } = await readFromGit(ctx, current.git, args);
    const diff = await maskedFileDiff(current.content, content, ctx.policy());
    return { git, content, lines: diff ? [diff] : [] };
  }
  if (args.reference || args.file_path || args.git_token) refuse('The git arguments need repository.', 'Give it too.');
  if (!current.content && !args.content) refuse('A new template needs a file.', 'Give content or repository.');
  const source = { type: args.type ?? typeOf(current.template), file: asReferences(current.content) };
  const changes = withReferences(args);
  const { file, notes } = applyChanges(source, changes, ctx.policy());
  for (const note of notes) ctx.note(asPlaceholders(note));
  const lines = await describeChanges(source, changes, ctx.policy());
  return { content: asPlaceholders(file), lines: lines.map(asPlaceholders) };
}

function withReferences(changes: FileChanges): FileChanges {
  return {
    ...changes,
    content: changes.content && asReferences(changes.content),
    edits: changes.edits?.map(({ find, replace }) => ({ find: asReferences(find), replace: asReferences(replace) })),
  };
}

/** Portainer clones again on every update, so the clone is proved first, with the stored login unless given another. */
function readFromGit(ctx: Context, known: Repository | undefined, args: TemplateChanges): ReturnType<typeof fetchFile> {
  const reference = args.reference ?? (known?.ReferenceName || undefined);
  const file_path = args.file_path ?? known?.ConfigFilePath;
  const repository = args.repository ?? known?.URL ?? '';
  if (!known || repositoryKey(repository) !== repositoryKey(known.URL)) {
    return openRepository(ctx, { ...args, repository, reference, file_path });
  }
  if (args.git_username && !args.git_token) refuse('git_username needs git_token.', 'Give both.');
  const Username = args.git_username ?? known.Authentication?.Username ?? 'git';
  const login = args.git_token && { SourceID: undefined, Authentication: { Username, Password: args.git_token } };
  return fetchFile(ctx, { ...known, ...login }, reference ? fullReferences(reference) : [''], [file_path ?? '']);
}

async function mergeSettings(
  ctx: Context,
  current: CustomTemplate,
  content: string,
  before: string,
  args: TemplateChanges,
): Promise<CustomTemplate> {
  const Variables = mergeVariables(current.Variables ?? [], content, before, args.defaults);
  const sample = (file: string): string =>
    replacePlaceholders(file, (name) => Variables.find((each) => each.name === name)?.defaultValue || 'value');
  const type = args.type ?? (args.create ? guessType(sample(content)) : typeOf(current));
  // Sections such as {{#name}} make a file that only Portainer's own form can fill.
  if ((content !== before || args.type) && !/\{\{[#^]/.test(content)) {
    const options = { isPartial: Variables.length > 0, hasUnseenVariables: true };
    await checkFile(
      ctx,
      { type, file: sample(content) },
      { ...options, before: before ? { type: typeOf(current), file: sample(before) } : undefined },
    );
  }
  return {
    ...current,
    ...(args.type || args.create ? { Type: TEMPLATE_TYPES[type], Platform: current.Platform || LINUX } : {}),
    ...(args.note && { Note: args.note }),
    ...(args.logo && { Logo: args.logo }),
    ...(args.edge !== undefined && { EdgeTemplate: args.edge }),
    ...((current.Variables || Variables.length > 0) && { Variables }),
    Description: args.description ?? (current.Description || current.Title),
  };
}

function guessType(file: string): StackType {
  if (isManifest(file)) return 'kubernetes';
  return swarmOnlySetting(file) ? 'swarm' : 'compose';
}

/** A placeholder that is new to the file gets a definition, and one that has left it loses its own. */
function mergeVariables(
  defined: readonly CustomVariable[],
  content: string,
  before: string,
  defaults: Values = new Map(),
): CustomVariable[] {
  const [now, earlier] = [new Set(placeholderNames(content)), new Set(placeholderNames(before))];
  const kept = defined.filter(({ name }) => now.has(name) || !earlier.has(name));
  const added = [...now].filter(
    (name) => (!earlier.has(name) || defaults.has(name)) && !kept.some((each) => each.name === name),
  );
  const all: CustomVariable[] = [
    ...kept,
    ...added.map((name) => ({ name, label: name, defaultValue: '', description: '' })),
  ];
  const unknown = [...defaults.keys()].filter((name) => !all.some((each) => each.name === name));
  if (unknown.length > 0)
    refuse(`The template has no input ${some(unknown)}.`, 'Write {{ name }} in its file to add one.');
  return all.map((each) => (defaults.has(each.name) ? { ...each, defaultValue: defaults.get(each.name) } : each));
}

export function deleteTemplate(ctx: Context, name: string): Promise<Result> {
  return deleteNoun(ctx, templates, name, { effects: () => ['Stacks that were made from it stay.'] });
}
