import * as z from 'zod';
import type { Context } from '../context.ts';
import { searchCharts } from '../operations/helm/charts.ts';
import { ACTIONS, deployRelease } from '../operations/helm/deploy.ts';
import { showReleases } from '../operations/helm/list.ts';
import { locateRelease } from '../operations/helm/locate.ts';
import { uninstallRelease } from '../operations/helm/uninstall.ts';
import { where } from '../operations/kubernetes/inputs.ts';
import { count, documentText, flag, optional, required } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';

const source = { chart: optional, repository: optional, version: optional };

export function register(server: ToolServer, ctx: Context): void {
  server.registerTool(
    'helm_list',
    {
      title: 'List Helm releases',
      description:
        'Helm releases; an exact name adds values and history. chart searches charts; with version, gives default values.',
      effect: 'read',
      input: { name: optional, ...where, revision: count, ...source },
    },
    async (args) => ((args.chart ?? args.repository) ? searchCharts(ctx, args) : showReleases(ctx, args)),
  );

  server.registerTool(
    'helm_deploy',
    {
      title: 'Deploy Helm release',
      description:
        'Install, upgrade or roll back. An upgrade keeps stored values, chart and version ("latest" for newest) unless given.',
      effect: 'write',
      input: {
        action: z.enum(ACTIONS).optional(),
        name: required,
        ...where,
        ...source,
        values: documentText.describe('YAML, merged'),
        revision: count,
        timeout_seconds: count,
      },
      // A refusal asks for it by name.
      unlisted: { force: flag },
      restoresMasks: ['values'],
    },
    (args) => deployRelease(ctx, args),
  );

  server.registerTool(
    'helm_uninstall',
    {
      title: 'Uninstall Helm release',
      description: 'Remove a release; dry_run shows what data goes.',
      effect: 'delete',
      input: { name: required, ...where },
    },
    async (args) => uninstallRelease(await locateRelease(ctx, args, args.name)),
  );
}
