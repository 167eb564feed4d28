// The operator's limits on writes, as the two settings spell them.

export type ScopeEntry =
  | { readonly kind: 'portainer'; readonly text: string }
  | { readonly kind: 'tag' | 'group'; readonly text: string; readonly name: string }
  | { readonly kind: 'environment'; readonly text: string; readonly name: string; readonly namespace?: string };

export interface NamePattern {
  readonly text: string;
  fits(name: string): boolean;
}

const NAMESPACE = /^[a-z\d]([-a-z\d]*[a-z\d])?$/;
const NAME_PATTERN = /^[\w.*-]+$/;

/** Throws for bad syntax. An environment's name may hold spaces, and a port after a colon. */
export function parseScope(list: string): ScopeEntry[] {
  return entriesOf(list, /[,\n]/).map((text): ScopeEntry => {
    if (text.includes('*')) throw new SyntaxError(text);
    if (text.toLowerCase() === 'portainer') return { kind: 'portainer', text };
    const [, prefix, label = ''] =
      /^([a-z]*)\s*:(?!\d+(?:\/|$))\s*(.*)$/i.exec(text) ?? /^(tag|group):(.+)$/i.exec(text) ?? [];
    const kind = prefix?.toLowerCase();
    if ((kind === 'tag' || kind === 'group') && label) return { kind, text, name: label };
    const [name, namespace, ...rest] = text.split('/').map((part) => part.trim());
    if (kind !== undefined || !name || rest.length > 0 || !NAMESPACE.test(namespace?.toLowerCase() ?? 'none'))
      throw new SyntaxError(text);
    return { kind: 'environment', text, name, namespace: namespace?.toLowerCase() };
  });
}

/** Throws for what no name could fit, since that would protect nothing. */
export function parseProtected(list: string): NamePattern[] {
  return entriesOf(list, /[\s,]/).map((text) => {
    if (!NAME_PATTERN.test(text)) throw new SyntaxError(text);
    const pattern = new RegExp(`^${text.replaceAll('.', '\\.').replace(/\*+/g, '.*')}$`, 'is');
    return { text, fits: (name) => pattern.test(name) };
  });
}

function entriesOf(list: string, separator: RegExp): string[] {
  const entries = list.split(separator).flatMap((entry) => entry.trim() || []);
  if (entries.length === 0) throw new SyntaxError(list);
  return entries;
}
