import * as z from 'zod';
import { TOPICS } from '../guide/topics.ts';
import { text } from '../output/result.ts';
import { Cleared } from '../secrets/mask.ts';
import type { ToolServer } from '../tool/types.ts';

export function register(server: ToolServer): void {
  server.registerTool(
    'guide',
    {
      title: 'Guide',
      description: 'Help on select, APIs, limits.',
      effect: 'read',
      returnsText: true,
      input: { topic: z.enum(Object.keys(TOPICS) as (keyof typeof TOPICS)[]).optional() },
    },
    async ({ topic }) => text(new Cleared(topic ? TOPICS[topic] : `Pass a topic: ${Object.keys(TOPICS).join(', ')}.`)),
  );
}
