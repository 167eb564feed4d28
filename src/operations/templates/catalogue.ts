// Custom templates, which Portainer stores, and app templates, which it fetches from a catalogue on every request.

import { messageOf } from '../../base/errors.ts';
import { exactMatches, type Naming } from '../../base/names.ts';
import type { Values } from '../../compose/interpolation.ts';
import { type StackSource, withValues } from '../../compose/variables.ts';
import type { Context } from '../../context.ts';
import type { StackType } from '../../model/stacks.ts';
import type { AppTemplate, CustomTemplate } from '../../model/templates.ts';
import { some } from '../../output/format.ts';
import { hasStatus } from '../../portainer/failure.ts';
import { route } from '../../portainer/route.ts';
import type { Template } from '../../portainer/templates.ts';
import { APP_CONTAINER, customTemplates, templateRepository } from '../../portainer/templates.ts';
import { pick } from '../../toolkit/pick.ts';
import { composeFileOf } from './container.ts';
import { fillPlaceholders } from './placeholders.ts';

export const TEMPLATE_TYPES = { swarm: 1, compose: 2, kubernetes: 3 } as const;
const APP_SWARM = 2;

/** The two kinds number their templates apart, so an id names its kind. */
export const templateNaming: Naming<Template> = {
  noun: 'template',
  listTool: 'template_list',
  name: (template) => (template.kind === 'custom' ? template.stored.Title : template.stored.title),
  id: (template) => (template.kind === 'custom' ? `custom:${template.stored.Id}` : `app:${template.stored.id}`),
  label: (template) =>
    `${templateNaming.name(template)} (${templateType(template)}, id ${templateNaming.id(template)})`,
};

export function templateType({ kind, stored }: Template): StackType {
  if (kind === 'app') return stored.type === APP_SWARM ? 'swarm' : 'compose';
  if (stored.Type === TEMPLATE_TYPES.kubernetes) return 'kubernetes';
  return stored.Type === TEMPLATE_TYPES.swarm ? 'swarm' : 'compose';
}

/** A Portainer without a route to its catalogue still has its custom templates, so that failure is only a note. */
export async function appTemplates(ctx: Context): Promise<Template[]> {
  try {
    const catalogue = await ctx.portainer.get<{ templates: AppTemplate[] | null } | null>('/templates');
    return (catalogue?.templates ?? []).map((stored) => ({ kind: 'app', stored }));
  } catch (error) {
    if (!hasStatus(error, 500)) throw error;
    ctx.note(`App templates are unknown, as Portainer could not read its catalogue: ${messageOf(error)}`);
    return [];
  }
}

/** A custom template comes before an app template of the same name. `type` chooses among namesakes. */
export async function findTemplate(ctx: Context, wanted: string, type?: StackType): Promise<Template> {
  const custom: Template[] = await customTemplates(ctx);
  const isCustom = exactMatches(custom, wanted, templateNaming).length > 0;
  const all = isCustom ? custom : [...custom, ...(await appTemplates(ctx))];
  const fitting = exactMatches(all, wanted, templateNaming).filter((each) => templateType(each) === type);
  return pick(fitting.length > 0 ? fitting : all, wanted, templateNaming);
}

/** The template's file as stored, with its placeholders. For a single container, the Compose file that runs it. */
export async function templateFile(ctx: Context, { kind, stored }: Template): Promise<string> {
  if (kind === 'app' && stored.type === APP_CONTAINER) return composeFileOf(stored);
  type Reply = { FileContent: string };
  const reply = await (kind === 'custom'
    ? ctx.portainer.get<Reply>(route`/custom_templates/${stored.Id}/file`)
    : ctx.portainer.post<Reply>(route`/templates/${stored.id}/file`, {}));
  return reply.FileContent;
}

export interface TemplateVariable {
  readonly name: string;
  /** The default, or empty. */
  readonly value: string;
  readonly about?: string;
  readonly choices?: string[];
}

export function templateVariables({ kind, stored }: Template): TemplateVariable[] {
  if (kind === 'custom') {
    return (stored.Variables ?? []).map(({ name, defaultValue = '', description, label }) => ({
      name,
      value: defaultValue,
      about: description || label,
    }));
  }
  return (stored.env ?? []).map((each) => ({
    name: each.name,
    value: each.select?.find((choice) => choice.default)?.value ?? each.default ?? '',
    about: each.description || each.label,
    choices: each.select?.map(({ value }) => value),
  }));
}

export interface TemplateSource extends StackSource {
  readonly title: string;
  /** Set where the stack is best deployed from git, since the file may refer to its neighbours there. */
  readonly repository?: ReturnType<typeof templateRepository>;
  /** What is left of `set_env` after filling placeholders, for `applyChanges`. */
  readonly set_env: Values;
}

/** What a stack made from the template starts with: the file with its placeholders filled, and default variables. */
export async function templateSource(
  ctx: Context,
  wanted: string,
  { set_env = new Map(), type: wantedType }: { readonly set_env?: Values; readonly type?: StackType } = {},
): Promise<TemplateSource> {
  const template = await findTemplate(ctx, wanted, wantedType);
  const [title, type] = [templateNaming.name(template), templateType(template)];
  const defaults = new Map(templateVariables(template).map(({ name, value }) => [name, value]));
  const stored = await templateFile(ctx, template);
  if (template.kind === 'app') {
    const empty = [...defaults].flatMap(([name, value]) => (value === '' && !set_env.has(name) ? name : []));
    if (empty.length > 0) ctx.note(`The template has no default for ${some(empty)}: give values with set_env.`);
    const variables = withValues([], defaults, wantedType ?? type);
    return { title, type, file: stored, variables, set_env, repository: templateRepository(template) };
  }
  const { file, filled } = fillPlaceholders({ type, file: stored }, defaults, set_env);
  const isFromGit = template.stored.GitConfig && filled.size === 0;
  return {
    title,
    type,
    file,
    variables: type === 'kubernetes' ? undefined : [],
    set_env: new Map([...set_env].filter(([name]) => !filled.has(name))),
    repository: isFromGit ? templateRepository(await readCustomTemplate(ctx, template.stored.Id)) : undefined,
  };
}

export async function readCustomTemplate(ctx: Context, id: number): Promise<Extract<Template, { kind: 'custom' }>> {
  const stored = await ctx.portainer.get<CustomTemplate>(route`/custom_templates/${id}`);
  ctx.conceal([stored.GitConfig?.Authentication?.Password ?? []].flat().filter(Boolean));
  return { kind: 'custom', stored };
}
