/** Masks any JSON by the shape and keys of what it holds, with no knowledge of the route that it came from. */
import { isRecord, tryParseJson } from '../base/json.ts';
import { maskArguments, maskBuildStep, maskEnvValue, splitEnv } from './env.ts';
import { markValues, maskFile } from './file.ts';
import { removeValues } from './known-values.ts';
import { Cleared, checkDepth, MASK, type Policy, VALUE_MASK, withConcealed } from './mask.ts';
import { isSecretPair, remembered, secrecyOf } from './names.ts';
import { isDistinctive, ownSecrets } from './own.ts';
import { secretsOf } from './parts.ts';
import { passwordEntries } from './plain.ts';
import { type Holding, holdingOf, holdsSecretData, isHiddenValue, isValueField, NAME_FIELDS } from './rules.ts';
import { scanYaml } from './scan.ts';
import { maskDescription, maskText } from './text.ts';
import { maskUrls } from './urls.ts';
import { type Json, mapFields, mapItems, mapLeaves } from './walk.ts';

/** What a key says about its value. */
type Role =
  | 'plain'
  | 'public'
  | 'secret'
  | 'credential'
  | 'webhook'
  | Holding
  | 'file'
  | 'describe'
  | 'history'
  | 'data'
  | 'argv'
  | 'value'
  | 'resources'
  | 'workload'
  | 'address';

const ROLES: readonly (readonly [Role, RegExp])[] = [
  [
    'credential',
    /^(?:edge_?(?:id|key)|join_?tokens|unlock_?key|cloud_?api_?keys|raw_?api_?key|KubeSecretKey|payload)$/i,
  ],
  ['webhook', /^webhook(?:_?id)?$/i],
  ['file', /^(?:(?:stack_?)?file_?content|manifest|values|(?:user_?supplied|computed)_?values|content)$/i],
  ['describe', /^describe$/i],
  ['history', /^created_?by$/i],
  ['data', /^data$/i],
  ['argv', /^(?:cmd|args|command|entrypoint|test|arguments)$/i],
  ['public', /^(?:names?|image|user|namespace|hostname|container|service|stack)$/i],
  ['resources', /^(?:items|rows|Containers)$/],
  ['workload', /^(?:labels|annotations|spec|options|HostConfig|Config|DriverOpts)$/i],
  ['address', /(?:url|repository|repo|source|message|error|details|proxy)$/i],
];

const roleOf = remembered((key): Role => {
  const listed = ROLES.find(([, keys]) => keys.test(key))?.[0] ?? holdingOf(key);
  // A webhook's address may be a secret, and Caddy's DNS label holds one under an ordinary name.
  if (listed === 'address' ? secrecyOf(key) : !listed && (secrecyOf(key) || key.endsWith('dns'))) return 'secret';
  return listed ?? (isValueField(key) ? 'value' : 'plain');
});

/** A copy of `value` without its secrets. Parts that hold none are shared with the input, which is never changed. */
export function maskData(value: unknown, policy: Policy): unknown {
  const masker = new Masker(policy);
  return Array.isArray(value) ? mapItems(value, (item) => masker.resource(item, 1)) : masker.resource(value, 0);
}

const MOST_REMEMBERED = 500;

class Masker {
  /** The variables and the public words of the resource being walked. */
  private env: [string, string][] = [];
  private publicWords: string[] = [];
  private inSecretList = false;
  private readonly cleared = new Set<unknown>();

  /** By key, the texts that were found to hold nothing. Labels, images and paths repeat from item to item. */
  private readonly harmless = new Map<string, Set<string>>();
  private readonly basePolicy: Policy;

  constructor(private policy: Policy) {
    this.basePolicy = policy;
  }

  /** One container, pod or stack. A password among its variables is removed wherever else it repeats it. */
  resource(value: unknown, depth: number): unknown {
    const { env, publicWords } = this;
    this.env = [];
    this.publicWords = [];
    let masked = this.any(value, depth);
    const { policy } = this;
    const secrets = policy.expose ? [] : ownSecrets(this.env, this.publicWords, isDistinctive);
    if (policy.plain && this.env.length > 0) {
      // Only now are its passwords known, which no plain value may repeat.
      this.policy = withConcealed(policy, passwordEntries(this.env));
      masked = this.any(value, depth);
      this.policy = policy;
    }
    this.env = env;
    this.publicWords = publicWords;
    if (secrets.length === 0) return masked;
    return mapLeaves(masked, depth, (leaf) =>
      typeof leaf === 'string' && !this.cleared.has(leaf) ? removeValues(leaf, secrets) : leaf,
    );
  }

  /** `under` is the key of the value, or of the list that it is in. */
  private any(value: unknown, depth: number, under = ''): unknown {
    if (typeof value === 'string') return this.text(value, depth, under);
    if (typeof value !== 'object' || value === null) return value;
    checkDepth(depth);
    if (Array.isArray(value) && value.some(isFlag) && isStrings(value)) return this.command(value, {});
    if (Array.isArray(value)) return mapItems(value, (item) => this.any(item, depth + 1, under));
    if (value instanceof Cleared) {
      this.cleared.add(value.text);
      return value.text;
    }
    const object =
      this.policy.expose || !isSecret(value as Json) ? (value as Json) : withBlankAnnotations(value as Json);
    return mapFields(object, (item, key) => this.field(item, key, object, depth + 1, under));
  }

  /** Annotations, above all last-applied-configuration, hold whole objects as JSON text. */
  private text(text: string, depth: number, key: string): string {
    // Rancher and k3s keep theirs gzipped and in base64, where nothing can be told apart.
    if (text.startsWith('H4sI') && text.length > 40 && !this.policy.expose) return MASK;
    const embedded = text.charCodeAt(0) === 123 || text.startsWith('[{') ? tryParseJson(text) : undefined;
    if (embedded === undefined || this.policy.expose) return this.freeText(text, key);
    const masked = this.any(embedded, depth + 1);
    return masked === embedded ? text : JSON.stringify(masked) + (text.endsWith('\n') ? '\n' : '');
  }

  private freeText(text: string, key: string): string {
    if (this.policy !== this.basePolicy) return maskText(text, this.policy, key);
    const known = this.harmless.get(key) ?? new Set();
    if (known.has(text)) return text;
    const masked = maskText(text, this.policy, key);
    if (masked === text && known.size < MOST_REMEMBERED) this.harmless.set(key, known.add(text));
    return masked;
  }

  private field(value: unknown, key: string, parent: Json, depth: number, under = ''): unknown {
    if (value === null || typeof value === 'boolean') return value;
    const role = roleOf(key);
    if (role === 'plain' || value instanceof Cleared) return this.any(value, depth, key);
    if (key.toLowerCase() === 'credentials' && 'provider' in parent) return blank(value, depth, MASK);
    if (this.policy.expose && SHOWN_WHEN_EXPOSED.has(role)) {
      return mapLeaves(value, depth, (leaf) => (typeof leaf === 'string' ? maskText(leaf, this.policy) : leaf));
    }
    return this.byRole(role, value, key, parent, depth, under) ?? this.any(value, depth, key);
  }

  /** Returns undefined where the role asks for nothing beyond ordinary masking. */
  private byRole(role: Role, value: unknown, key: string, parent: Json, depth: number, under: string): unknown {
    const text = typeof value === 'string' ? value : undefined;
    switch (role) {
      case 'public':
        if (text !== undefined) this.publicWords.push(text);
        else if (isStrings(value)) this.publicWords.push(value.join(' '));
        return undefined;
      case 'secret':
        return this.named(value, key, parent, depth);
      case 'secrets':
        return typeof value === 'object' || /data$/i.test(key)
          ? blankSecrets(value, key, depth)
          : this.named(value, key, parent, depth);
      case 'vault':
        return typeof value === 'object' ? this.vault(value, key, depth) : this.named(value, key, parent, depth);
      case 'credential':
        return blank(value, depth, MASK);
      case 'webhook':
        if (text && !text.includes('/') && (key === 'Webhook' || /^[\w-]{32,}$/.test(text))) return MASK;
        return this.named(value, key, parent, depth);
      case 'value': {
        const name = NAME_FIELDS.map((field) => parent[field]).find((each) => typeof each === 'string') ?? under;
        return holdsSecret(name, value, parent) ? MASK : this.any(value, depth, name);
      }
      case 'variables':
        return this.variables(value, key, depth);
      case 'file':
        return text === undefined ? undefined : this.file(text);
      case 'describe':
        return text === undefined ? undefined : markValues(maskDescription(text, this.policy)).text;
      case 'history':
        return text === undefined ? undefined : maskBuildStep(text, this.policy);
      case 'data':
        return this.data(value, key, parent, depth, under);
      case 'argv':
        return isStrings(value) ? this.command(value, parent) : undefined;
      case 'resources':
        return Array.isArray(value) ? this.resources(value, parent, depth) : undefined;
      case 'address':
        return text !== undefined && this.policy.expose ? maskUrls(maskText(text, this.policy)) : undefined;
      default:
        return undefined;
    }
  }

  /** The value of a key with a secret's name, or each item of its list. */
  private named(value: unknown, key: string, parent: Json, depth: number): unknown {
    if (!Array.isArray(value)) return holdsSecret(key, value, parent) ? MASK : undefined;
    return mapItems(value, (item) => {
      const isHidden = (typeof item === 'string' || typeof item === 'number') && isHiddenValue(key, String(item));
      return isHidden ? MASK : this.any(item, depth + 1, key);
    });
  }

  private vault(value: unknown, under: string, depth: number): unknown {
    checkDepth(depth);
    if (Array.isArray(value)) return mapItems(value, (item) => this.vault(item, under, depth + 1));
    if (typeof value === 'string' && isHiddenValue(under, value)) return MASK;
    if (!isRecord(value) || value instanceof Cleared) return this.any(value, depth, under);
    return mapFields(value, (item, key) => {
      const isLeaf = typeof item === 'string' || typeof item === 'number';
      return isLeaf && isHiddenValue(key, String(item), 'vault')
        ? MASK
        : this.field(item, key, value, depth + 1, under);
    });
  }

  /** A password in Helm values may come back in the release's notes. */
  private file(text: string): string {
    for (const secret of secretsOf(scanYaml(text) ?? [])) this.env.push(['PASSWORD', secret]);
    return markValues(maskFile(text, this.policy)).text;
  }

  /** The program, or a flag, may stand in a field of its own before the arguments. */
  private command(argv: string[], parent: Json): string[] {
    const before = [parent.Path ?? parent.Entrypoint ?? parent.Command ?? parent.command].flat();
    const program = isStrings(before) && before[0] !== argv[0] ? before : [];
    const masked = maskArguments([...program, ...argv], this.policy).slice(program.length);
    return masked.every((item, index) => item === argv[index]) ? argv : masked;
  }

  private resources(items: unknown[], list: Json, depth: number): unknown {
    const outer = this.inSecretList;
    this.inSecretList = list.kind === 'SecretList';
    const masked = mapItems(items, (item) => this.resource(item, depth + 1));
    this.inSecretList = outer;
    return masked;
  }

  /** The data of a Secret, a Swarm config or a ConfigMap. */
  private data(value: unknown, key: string, parent: Json, depth: number, under: string): unknown {
    if (typeof value === 'string')
      return key === 'Data' || isSecret(parent) ? blank(value, depth, VALUE_MASK) : undefined;
    if (!isRecord(value)) return undefined;
    if (this.inSecretList || holdsSecretData(isSecret(parent) ? 'Secret' : '', under)) {
      // A label may repeat a value, encoded or not.
      for (const item of Object.values(value)) {
        if (typeof item === 'string')
          this.env.push(['PASSWORD', item], ['PASSWORD', Buffer.from(item, 'base64').toString()]);
      }
      return blank(value, depth, VALUE_MASK);
    }
    return mapFields(value, (item, name) => {
      if (typeof item !== 'string' || !item.includes('\n')) return this.field(item, name, value, depth + 1);
      return isSecretPair(name, item) ? MASK : maskFile(item, this.policy);
    });
  }

  /** Variables as KEY=VAL strings, name and value pairs, or a map. Bare names stay. */
  private variables(value: unknown, key: string, depth: number): unknown {
    checkDepth(depth);
    if (typeof value === 'string') return /^[\w.-]+=/.test(value) ? this.entry(value) : undefined;
    if (Array.isArray(value)) {
      return mapItems(value, (item) => {
        if (typeof item === 'string') return this.entry(item);
        if (!isRecord(item) || item instanceof Cleared) return this.any(item, depth + 1);
        const isPair = ['name', 'Name', 'value', 'Value'].some((field) => field in item);
        return isPair ? this.pair(item, depth + 1) : this.variables(item, 'env', depth + 1);
      });
    }
    if (!isRecord(value)) return undefined;
    // In Portainer's terms an environment is a host, whose fields are no variables.
    if (/environment$/i.test(key) && !Object.keys(value).some((name) => /^[A-Z][A-Z0-9_]{2,}$/.test(name)))
      return undefined;
    return mapFields(value, (item, name) => {
      if (Array.isArray(item)) return this.variables(item, name, depth + 1);
      return isRecord(item) && !(item instanceof Cleared)
        ? this.pair(item, depth + 1, name)
        : this.variable(name, item, depth);
    });
  }

  private entry(entry: string): string {
    if (!entry.includes('=')) return maskText(entry, this.policy);
    const [name, value] = splitEnv(entry);
    return `${maskText(name, this.policy)}=${this.variable(name, value, 0)}`;
  }

  private pair(pair: Json, depth: number, name = String(pair.name ?? pair.Name ?? '')): unknown {
    return mapFields(pair, (item, key) =>
      key === 'value' || key === 'Value'
        ? this.variable(name, item, depth)
        : key === 'name'
          ? this.any(item, depth + 1)
          : this.field(item, key, pair, depth + 1),
    );
  }

  private variable(name: string, value: unknown, depth: number): unknown {
    if (typeof value !== 'string' && typeof value !== 'number') return this.any(value, depth + 1);
    const text = String(value);
    this.env.push([name, text]);
    const masked = maskEnvValue(name, text, this.policy);
    return masked === text ? value : masked;
  }
}

const SHOWN_WHEN_EXPOSED = new Set<Role>([
  'variables',
  'secrets',
  'vault',
  'file',
  'describe',
  'history',
  'data',
  'argv',
  'value',
  'workload',
]);

function holdsSecret(name: string, value: unknown, parent: Json): boolean {
  if (typeof value === 'number') return secrecyOf(name) === 'password' && value > 999;
  if (typeof value !== 'string') return false;
  // A field named exactly so is a credential whatever it holds, even "true" or "$ECRET".
  return name === 'Password' && !('name' in parent) ? value !== '' : isSecretPair(name, value);
}

/** Items of a SecretList carry no kind, but only a Secret has both a type and data. */
function isSecret(object: Json): boolean {
  const kind = object.kind ?? object.Kind;
  if (typeof kind === 'string' && kind !== '') return /^secrets?$/i.test(kind);
  return 'SecretType' in object || (typeof object.type === 'string' && ('metadata' in object || 'name' in object));
}

/** Annotations that tools write, and that hold no value but as JSON, which is masked like any other. */
const KNOWN_ANNOTATION =
  /^(?:[\w.-]+\.)?(?:kubernetes\.io|helm\.sh|cert-manager\.io|portainer\.io|argoproj\.io|fluxcd\.io)\/|^io\.portainer\./;

/** Any other annotation of a Secret may be a copy of a value, even where the reply leaves the values out. */
function withBlankAnnotations(secret: Json): Json {
  const blanked = (annotations: unknown): unknown =>
    isRecord(annotations)
      ? mapFields(annotations, (item, key) => (KNOWN_ANNOTATION.test(key) || item === '' ? item : MASK))
      : annotations;
  return mapFields(secret, (item, key) => {
    if (key === 'metadata' && isRecord(item)) return withBlankAnnotations(item);
    return /^annotations$/i.test(key) ? blanked(item) : item;
  });
}

function blank(value: unknown, depth: number, mask: string): unknown {
  return mapLeaves(value, depth, (leaf) => {
    if (typeof leaf === 'number') return mask === VALUE_MASK ? mask : leaf;
    return typeof leaf !== 'string' || leaf === '' ? leaf : mask;
  });
}

function blankSecrets(value: unknown, key: string, depth: number): unknown {
  checkDepth(depth);
  if (value instanceof Cleared) return value.text;
  if (Array.isArray(value)) return mapItems(value, (item) => blankSecrets(item, key, depth + 1));
  if (isRecord(value)) return mapFields(value, (item, name) => blankSecrets(item, name, depth + 1));
  const isLeaf = typeof value === 'string' || typeof value === 'number';
  return isLeaf && isHiddenValue(key, String(value), 'secrets') ? VALUE_MASK : value;
}

const isFlag = (item: unknown): boolean => typeof item === 'string' && item.startsWith('-');

function isStrings(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === 'string');
}
