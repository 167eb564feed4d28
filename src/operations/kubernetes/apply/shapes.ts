// What a merge must know of Kubernetes' types: which lists hold separate items, and which fields exclude each other.
import { isRecord } from '../../../base/json.ts';
import { own } from '../../../secrets/restore.ts';

/** The fields that tell an item from the others in its list. With none, its value does. */
export type Keys = readonly string[];

const NAMED = ['containers', 'initContainers', 'env', 'volumes', 'imagePullSecrets', 'secrets', 'webhooks'];
const KEYS = new Map<string, Keys>([
  ...NAMED.map((list): [string, Keys] => [list, ['name']]),
  ['volumeMounts', ['mountPath']],
  ['volumeDevices', ['devicePath']],
  ['hostAliases', ['ip']],
  ['ownerReferences', ['uid']],
  ['finalizers', []],
]);

/** For a list of Kubernetes' own types. Undefined where it is one value. */
export function usualKeys(kind: string, path: readonly string[]): Keys | undefined {
  if (path.at(-1) !== 'ports') return KEYS.get(path.at(-1) ?? '');
  if (kind === 'Service') return ['port', 'protocol'];
  return /containers$/i.test(path.at(-3) ?? '') ? ['containerPort', 'protocol'] : undefined;
}

export function identity(item: unknown, keys: Keys): string {
  if (keys.length === 0) return JSON.stringify(item);
  return JSON.stringify(keys.map((key) => own(item, key) ?? (key === 'protocol' ? 'TCP' : undefined)));
}

/** Whether `sent` is the port `stored` under a new number. A port without a name can only be a Service's one port. */
export function isRenumbered(sent: unknown, stored: unknown, isOnly: boolean, isWholeService: boolean): boolean {
  const target = (port: unknown): string =>
    identity(port, [own(port, 'targetPort') ? 'targetPort' : 'port', 'protocol']);
  const [name, storedName] = [own(sent, 'name'), own(stored, 'name')];
  if (name && name === storedName) return true;
  if (isOnly && (!name || isWholeService)) return true;
  return isWholeService && (!storedName || target(sent) === target(stored));
}

const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'];
const ONE_OF: readonly (readonly [holder: RegExp, fields: readonly string[]])[] = [
  [/\.env\.[^/]+$/, ['value', 'valueFrom']],
  [/\.valueFrom$/, ['secretKeyRef', 'configMapKeyRef', 'fieldRef', 'resourceFieldRef']],
  [/(Probe|\.postStart|\.preStop)$/, HANDLERS],
  [/^spec$/, ['minAvailable', 'maxUnavailable']],
];

/** Whether the stored field `key` of the map at `path` cannot stay beside what is sent. */
export function isDisplaced(path: readonly string[], key: string, sent: Record<string, unknown>): boolean {
  if (key === 'rollingUpdate') return sent.type === 'Recreate' || sent.type === 'OnDelete';
  if (path.at(-2) === 'volumes') return key !== 'name' && Object.values(sent).some(isRecord);
  const holder = path.join('.');
  return ONE_OF.some(
    ([at, fields]) => fields.includes(key) && at.test(holder) && fields.some((other) => own(sent, other) != null),
  );
}
