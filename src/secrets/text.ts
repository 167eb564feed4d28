import { maskAssignments } from './assignments.ts';
import { concealedOf } from './concealed.ts';
import { maskEchoes } from './echoes.ts';
import { maskLedSecrets, maskPortainerTokens, maskTokens } from './forms.ts';
import { maskGenerated } from './generated.ts';
import { removeFingerprinted, removeValues } from './known-values.ts';
import { maskBlocks, maskOutline } from './lines.ts';
import { maskLogins } from './logins.ts';
import { maskMarkup } from './markup.ts';
import { MASK, type Policy } from './mask.ts';
import { isSecretName } from './names.ts';
import { maskPrivateKeys } from './private-keys.ts';
import { maskGitUrl, maskNotifiers, maskUrls } from './urls.ts';

export { isSecretName } from './names.ts';

/** Every rule but those for a secret's own form needs one of these between a name and its value. */
const SEPARATOR = /[\s:=>%,]|\.com\/|\.org\/|\/push\//;
/** A short word or number, an id, a digest or a time. */
const INERT = /^(?:[\w./-]{0,11}|(?:sha256:)?[\da-f]{64}|[\da-f]{8}-[\da-f-]{27}|\d{4}-\d\d-\d\dT[\d:.]{8,18}Z)$/;

/**
 * Removes secrets from free text. The number of lines stays, and masking twice changes nothing more. `key` is the field
 * whose value the text is, which may show it to be an id.
 */
export function maskText(text: string, policy: Policy, key?: string): string {
  return maskWith(maskBlocks, text, policy, key);
}

/** The same for a file that is not YAML, where a secret's value runs to the end of its line. */
export function maskLines(text: string, policy: Policy): string {
  return maskWith(maskOutline, text, policy);
}

function maskWith(maskStructure: typeof maskBlocks, text: string, policy: Policy, key?: string): string {
  let masked = removeValues(text, policy.credentials);
  if (policy.expose) {
    masked = maskPortainerTokens(masked);
    return masked.includes('.git') ? masked.replace(/\S+/g, maskGitUrl) : masked;
  }
  // Most strings of a reply are such, and only a known value can be found in them.
  if (masked.length < 80 && INERT.test(masked)) return removeKnown(masked, policy);
  // Whole values go first, while nothing has taken a part out of them.
  masked = maskStructure(maskEchoes(masked, policy), policy);
  masked = removeKnown(masked, policy);
  masked = maskTokens(maskUrls(maskNotifiers(maskPrivateKeys(maskPortainerTokens(masked)))));
  if (SEPARATOR.test(masked)) masked = maskAssignments(maskMarkup(maskLogins(maskLedSecrets(masked))), policy);
  return maskGenerated(masked, key);
}

function removeKnown(text: string, policy: Policy): string {
  const { values, fingerprints } = concealedOf(policy);
  return removeFingerprinted(removeValues(text, values), fingerprints);
}

/** The text of `kubectl describe`, which also prints a ConfigMap's values under their keys. */
export function maskDescription(text: string, policy: Policy): string {
  const masked = text.replace(/^([\w.-]+):\n----\n.+/gm, (entry, key) =>
    isSecretName(key) ? `${key}:\n----\n${MASK}` : entry,
  );
  return maskLines(masked, policy);
}
