import * as z from 'zod';
import { exactMatches, includesText } from '../base/names.ts';
import type { Context } from '../context.ts';
import { gitInputs } from '../operations/git-sources/inputs.ts';
import { fileChangeInputs, MASKED_INPUTS } from '../operations/stacks/inputs.ts';
import { appTemplates, templateNaming } from '../operations/templates/catalogue.ts';
import { aboutTemplate, describeTemplate, templateRow } from '../operations/templates/describe.ts';
import { deleteTemplate, saveTemplate } from '../operations/templates/save.ts';
import { table } from '../output/result.ts';
import { customTemplates, type Template } from '../portainer/templates.ts';
import { assignments, flag, optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { deleteInputs, saveInputs } from '../toolkit/nouns/inputs.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'template_list',
    {
      title: 'List templates',
      description: 'Templates for stack_deploy. An exact name shows inputs.',
      effect: 'read',
      input: { name: optional },
    },
    async ({ name }) => {
      const named = (all: Template[]): Template[] => (name ? exactMatches(all, name, templateNaming) : []);
      const custom = await customTemplates(ctx);
      const all = named(custom).length > 0 ? custom : [...custom, ...(await appTemplates(ctx))];
      const [only, ...others] = named(all);
      if (only && others.length === 0) return describeTemplate(ctx, only);
      const matching = all.filter((each) => includesText(`${templateNaming.name(each)} ${aboutTemplate(each)}`, name));
      return table(matching.map(templateRow), { whenEmpty: 'No template matches. Try a shorter name, or none.' });
    },
  );
}

export function registerAdmin(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'template_save',
    {
      title: 'Save custom template',
      description:
        "Change or create a custom template, from content or git. {{ name }} in the file is an input. Saving one from git reads its newest commit. App templates come from the catalogue's URL in settings.",
      effect: 'write',
      restoresMasks: MASKED_INPUTS,
      input: {
        ...saveInputs,
        description: optional,
        note: optional,
        logo: optional.describe('URL'),
        type: z.enum(['compose', 'swarm', 'kubernetes']).optional(),
        edge: flag.describe('For edge stacks'),
        defaults: assignments.describe('input=value'),
        ...fileChangeInputs,
        ...gitInputs,
      },
    },
    (args) => saveTemplate(ctx, args),
  );

  server.registerTool(
    'template_delete',
    {
      title: 'Delete custom template',
      description: 'Delete a custom template. Stacks made from it stay.',
      effect: 'delete',
      input: deleteInputs,
    },
    ({ name }) => deleteTemplate(ctx, name),
  );
}
