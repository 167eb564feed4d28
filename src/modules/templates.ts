import type { Context } from '../context.ts';
import { table } from '../output/result.ts';
import { exactMatches, includesText } from '../portainer/pick.ts';
import { aboutTemplate, describeTemplate, templateRow } from '../portainer/templates/describe.ts';
import { appTemplates, customTemplates, type Template, templateNaming } from '../portainer/templates.ts';
import { optional } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'template_list',
    {
      title: 'List templates',
      description: 'Custom and app templates for stack_deploy. An exact name shows its file and inputs.',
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

export function registerAdmin(): void {}
