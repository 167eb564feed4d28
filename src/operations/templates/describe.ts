import type { Context } from '../../context.ts';
import { data, type Result, type Row } from '../../output/result.ts';
import { type Template, templateRepository } from '../../portainer/templates.ts';
import { maskEnvValue } from '../../secrets/env.ts';
import { markValues, maskFile } from '../../secrets/file.ts';
import { Cleared } from '../../secrets/mask.ts';
import { isSecretName, maskText } from '../../secrets/text.ts';
import { templateFile, templateNaming, templateType, templateVariables } from './catalogue.ts';
import { asPlaceholders, asReferences } from './placeholders.ts';

const LONGEST_SUMMARY = 80;

export const aboutTemplate = ({ kind, stored }: Template): string =>
  (kind === 'custom' ? stored.Description : stored.description) ?? '';

export function templateRow(template: Template): Row {
  const about = aboutTemplate(template);
  return {
    name: templateNaming.name(template),
    id: templateNaming.id(template),
    type: templateType(template),
    edge: (template.kind === 'custom' && template.stored.EdgeTemplate) || undefined,
    description: about.length > LONGEST_SUMMARY ? `${about.slice(0, LONGEST_SUMMARY)}…` : about,
  };
}

export async function describeTemplate(ctx: Context, template: Template): Promise<Result> {
  const policy = ctx.policy();
  const git = templateRepository(template);
  // A catalogue is published, so only its passwords are hidden. A custom default is a value like any other.
  const shown = (name: string, value: string): string =>
    template.kind === 'app' && !isSecretName(name) ? maskText(value, policy) : maskEnvValue(name, value, policy);
  return data(
    {
      ...templateRow(template),
      description: aboutTemplate(template),
      note: (template.kind === 'custom' ? template.stored.Note : template.stored.note) || undefined,
      repository: git?.URL,
      reference: git?.ReferenceName || undefined,
      file_path: git?.ConfigFilePath,
      inputs: templateVariables(template).map(({ name, value, about, choices }) => ({
        name,
        default: value ? new Cleared(shown(name, value)) : undefined,
        about: about === name ? undefined : about,
        choices,
      })),
      file: markValues(asPlaceholders(maskFile(asReferences(await templateFile(ctx, template)), policy))),
    },
    { notes: ['To use it, pass template to stack_deploy, and its inputs in set_env.'] },
  );
}
