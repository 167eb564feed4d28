// The objects of a manifest by name, and the values that they hold.

import type { Values } from './interpolation.ts';
import { UNKNOWN } from './interpolation.ts';
import { objectNodes, serviceNodes } from './slots.ts';
import type { Tree } from './tree.ts';

/** By `Kind/name`. */
export function objectsByName(tree: Tree): Map<string, unknown> {
  return new Map(
    objectNodes(tree).map((node) => [`${tree.text(node, 'kind')}/${tree.text(node, 'metadata', 'name')}`, node]),
  );
}

/** The values of each ConfigMap and Secret, decoded. */
export function storedValues(tree: Tree): Map<string, Values> {
  const holders = [...objectsByName(tree)].filter(([name]) => /^(ConfigMap|Secret)\//.test(name));
  return new Map(
    holders.map(([name, node]) => {
      const entries = ['data', 'binaryData', 'stringData'].flatMap((field) => {
        const isEncoded = field === 'binaryData' || (field === 'data' && name.startsWith('Secret'));
        return Array.from(tree.entries(tree.get(node, field)), ([key, { value }]): [string, string] => {
          const bytes = Buffer.from(tree.text(value) ?? '', isEncoded ? 'base64' : 'utf8');
          // Read as text, two different binary values could come out the same.
          return [key, bytes.toString(bytes.toString().includes('\uFFFD') ? 'base64' : 'utf8')];
        });
      });
      return [name, new Map(entries)];
    }),
  );
}

/** Each container's `env`. A value that the manifest does not hold is UNKNOWN. */
export function containerEnvironments(tree: Tree): Map<string, Values> {
  const stored = storedValues(tree);
  const entryValue = (entry: unknown): string => {
    const from = tree.get(entry, 'valueFrom');
    if (!from) return tree.text(entry, 'value') ?? '';
    const [kind, reference] = tree.get(from, 'secretKeyRef')
      ? ['Secret', 'secretKeyRef']
      : ['ConfigMap', 'configMapKeyRef'];
    const holder = stored.get(`${kind}/${tree.text(from, reference, 'name')}`);
    return holder?.get(tree.text(from, reference, 'key') ?? '') ?? UNKNOWN;
  };
  return new Map(
    serviceNodes(tree, 'kubernetes').map(({ name, node }) => [
      name,
      new Map(tree.items(tree.get(node, 'env')).map((entry) => [tree.text(entry, 'name') ?? '', entryValue(entry)])),
    ]),
  );
}
