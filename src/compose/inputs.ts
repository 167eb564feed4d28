import { z } from 'zod';

/** Published as an array of `key=value`; an object is taken too. The handler gets an object. */
function assignments(form: string): z.ZodType<Record<string, string>> {
  const asList = (value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.entries(value).map(([key, item]) => `${key}=${item}`)
      : value;
  return z
    .preprocess(asList, z.array(z.string().refine((entry) => entry.indexOf('=') > 0, `Write each as ${form}`)))
    .transform((entries) => Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2))));
}

/** The arguments that `applyChanges` takes, for any tool that changes a Compose file or a manifest. */
export const fileChangeInputs = {
  set_env: assignments('KEY=value').optional().describe('KEY=value'),
  unset_env: z.array(z.string()).optional(),
  images: assignments('service=image').optional().describe('service=image:tag'),
  edits: z
    .array(z.object({ find: z.string(), replace: z.string() }))
    .optional()
    .describe('On the masked file; each must match once'),
  content: z.string().optional().describe('The whole file'),
  services: z.array(z.string()).optional().describe('Narrows set_env and unset_env'),
};
