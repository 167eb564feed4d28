import type { Context } from '../context.ts';
import type { AppTemplate, CustomTemplate, GitConfig } from '../model/templates.ts';

export type Template =
  { readonly kind: 'custom'; readonly stored: CustomTemplate } | { readonly kind: 'app'; readonly stored: AppTemplate };
export const APP_CONTAINER = 1;

export async function customTemplates(ctx: Context): Promise<Extract<Template, { kind: 'custom' }>[]> {
  const all = await ctx.portainer.get<CustomTemplate[] | null>('/custom_templates');
  return (all ?? []).map((stored) => ({ kind: 'custom', stored }));
}

/** Where a template's file lives in git. Before 2.43, only a template read by its id has the password. */
export function templateRepository({ kind, stored }: Template): (GitConfig & { SourceID?: number }) | undefined {
  if (kind === 'custom') {
    return stored.GitConfig ? { ...stored.GitConfig, SourceID: stored.artifact?.files?.[0]?.sourceId } : undefined;
  }
  const { url, stackfile = '' } = stored.repository ?? {};
  const isInGit = url && !stored.stackFile && stored.type !== APP_CONTAINER;
  return isInGit ? { URL: url, ReferenceName: '', ConfigFilePath: stackfile } : undefined;
}
