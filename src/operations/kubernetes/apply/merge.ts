// The object that a manifest makes of a stored one. Server-side apply cannot do this: it removes nothing that another
// manager has set, and removes all that our own last apply set and this one omits.
import { groupBy } from '../../../base/collections.ts';
import { isRecord } from '../../../base/json.ts';
import type { KubeObject } from '../../../model/kubernetes.ts';
import { groupOf } from '../../../model/kubernetes-kinds.ts';
import { own } from '../../../secrets/restore.ts';
import { isHelms, MANAGER } from '../managers.ts';
import { recordedItems, type Setter, settersOf, settersOfField } from './setters.ts';
import { identity, isDisplaced, isRenumbered, type Keys, usualKeys } from './shapes.ts';

export interface Merged {
  readonly object: KubeObject;
  /** What the manifest omits and the caller may expect to go. */
  readonly kept: string[];
  /** What `prune` leaves to the controller that set it. */
  readonly spared: string[];
}

interface Place {
  readonly path: readonly string[];
  readonly setters: readonly Setter[];
}

/** What tools and the API server note on an object for themselves. */
const MARK =
  /^((kubectl|deployment)\.kubernetes\.io\/(last-applied|restartedAt|revision)|deprecated\.daemonset\.|meta\.helm\.sh\/|io\.portainer\.)/;
const ASSIGNED = ['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'nodePort', 'healthCheckNodePort'];
const FILLED_BY_SERVER = ['Pod', 'Job', 'PersistentVolumeClaim', 'PersistentVolume', 'Node', 'Namespace'];
const METADATA_OF_AUTHOR = ['labels', 'annotations', 'finalizers'];

export const isEmpty = (value: unknown): boolean =>
  value == null || (typeof value === 'object' && Object.keys(value).length === 0);

const isCustom = ({ apiVersion }: KubeObject): boolean => /\.(?!.*k8s\.io$)/.test(groupOf(apiVersion));

/** A new object. The API server would store a null in a map of texts as "". */
export const toCreate = (sent: KubeObject): KubeObject =>
  isCustom(sent) ? { ...sent, metadata: withoutNulls(sent.metadata) } : withoutNulls(sent);

function withoutNulls<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, each]) => each !== null);
  return Object.fromEntries(entries.map(([key, each]) => [key, withoutNulls(each)])) as T;
}

/** A null or an empty list removes its field. With `prune`, so does leaving it out. */
export function mergeObject(sent: KubeObject, live: KubeObject, prune = false): Merged {
  const merge = new Merge(sent, live, prune);
  const object = merge.value(sent, live, { path: [], setters: settersOf(live) }) as KubeObject;
  return { object, kept: merge.kept, spared: merge.spared };
}

class Merge {
  readonly kept: string[] = [];
  readonly spared: string[] = [];
  /** A field that nobody has set is the API server's, unless the record is known to have gaps. */
  private readonly hasGaps: boolean;

  constructor(
    private readonly sent: KubeObject,
    private readonly live: KubeObject,
    private readonly prune: boolean,
  ) {
    const entries = (live.metadata.managedFields ?? []).filter(({ subresource }) => !subresource);
    const isInOtherVersion = entries.some(({ apiVersion = live.apiVersion }) => apiVersion !== live.apiVersion);
    this.hasGaps = (entries.length === 0 || isInOtherVersion || isHelms(live)) && !FILLED_BY_SERVER.includes(live.kind);
  }

  value(sent: unknown, stored: unknown, place: Place): unknown {
    if (isRecord(sent) && isRecord(stored) && !isWholeSelector(sent, place)) return this.map(sent, stored, place);
    const keys = Array.isArray(sent) && sent.length > 0 && this.keysAt(place);
    if (keys && Array.isArray(stored)) return this.list(sent, stored, keys, place);
    return isCustom(this.live) && Array.isArray(sent) ? sent : withoutNulls(sent);
  }

  private map(sent: Record<string, unknown>, stored: Record<string, unknown>, { path, setters }: Place): object {
    const entries = [...new Set([...Object.keys(stored), ...Object.keys(sent)])].map((key) => {
      const [given, old] = [own(sent, key), own(stored, key)];
      const place = { path: [...path, key], setters: settersOfField(setters, key) };
      if (given === null) return [key, undefined];
      if (given !== undefined) return [key, this.value(given, old, place)];
      // An older name, from which the API server would fill in a removed serviceAccountName.
      if (key === 'serviceAccount' && !isCustom(this.live)) return [key, undefined];
      if (isDisplaced(path, key, sent)) return [key, undefined];
      if (this.isBookkeeping(place.path)) return [key, old];
      if (this.prune) return [key, this.pruned(old, place)];
      const isMissed =
        isEmpty(sent) || path.join() === 'data' || place.setters.some(({ manager }) => manager === MANAGER);
      if (isMissed && !isEmpty(old)) this.kept.push(place.path.join('.'));
      return [key, old];
    });
    return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
  }

  private isBookkeeping(path: readonly string[]): boolean {
    const [key = '', holder] = [path.at(-1), path.at(-2)];
    if (path.length === 1) return key === 'status';
    if (path.length === 2 && holder === 'metadata') return !METADATA_OF_AUTHOR.includes(key);
    if (holder !== 'labels' && holder !== 'annotations') return false;
    return MARK.test(key) || (path.length === 3 && key === 'app.kubernetes.io/managed-by' && isHelms(this.live));
  }

  /** What is left of a field that the whole object omits. */
  private pruned(stored: unknown, place: Place): unknown {
    const key = place.path.at(-1) ?? '';
    const isShared = place.setters.some(({ isAuthor }) => !isAuthor);
    const isMixed = isShared || key === 'metadata' || METADATA_OF_AUTHOR.includes(key);
    const keys = Array.isArray(stored) && this.keysAt(place);
    if (isMixed && !isEmpty(stored) && (keys || isRecord(stored))) {
      const rest = keys ? this.list([], stored, keys, place) : this.map({}, stored as Record<string, unknown>, place);
      return isEmpty(rest) ? undefined : rest;
    }
    return this.survives(place, isShared) ? stored : undefined;
  }

  private survives({ path, setters }: Place, isControlled: boolean): boolean {
    const [setter] = setters.filter(({ isAuthor }) => !isAuthor);
    if (setters.length === 0) return !this.hasGaps || ASSIGNED.includes(path.at(-1) ?? '') || path[1] === 'finalizers';
    if (setter && isControlled) this.spared.push(`${path.join('.')} (${setter.manager})`);
    return isControlled;
  }

  private keysAt({ path, setters }: Place): Keys | undefined {
    const [first] = recordedItems(setters);
    if (first) return isRecord(first.item) ? Object.keys(first.item) : [];
    return isCustom(this.live) && setters.length > 0 ? undefined : usualKeys(this.live.kind, path);
  }

  private list(sent: unknown[], stored: unknown[], keys: Keys, { path, setters }: Place): unknown[] {
    const recorded = groupBy(recordedItems(setters), ({ item }) => identity(item, keys));
    const placeOf = (item: unknown): Place => ({
      path: [...path, String(own(item, keys.includes('name') ? 'name' : (keys[0] ?? '')) ?? item)],
      setters: recorded.get(identity(item, keys))?.map(({ setter }) => setter) ?? [],
    });
    const pairs = this.pair(sent, stored, keys, path);
    const merged = sent.map((item, index) => {
      const old = stored[pairs[index] ?? -1];
      const isMoved = this.isWholeService() && identity(old, keys) !== identity(item, keys);
      return this.value(item, isMoved ? withoutDefaultTarget(old) : old, placeOf(old ?? item));
    });
    const [taken, named] = [new Set(pairs), new Set(sent.map((item) => identity(item, keys)))];
    const left = [...stored.entries()].filter(([at, item]) => {
      if (taken.has(at) || named.has(identity(item, keys))) return false;
      const place = placeOf(item);
      if (this.prune) return this.survives(place, !place.setters.some(({ isAuthor }) => isAuthor));
      this.kept.push(place.path.join('.'));
      return true;
    });
    if (this.prune || left.length === 0) return [...merged, ...left.map(([, item]) => item)];
    // Order matters to variables and containers, so a partial list keeps the one that is stored.
    const placed = merged.map((item, index): [number, unknown] => [pairs[index] ?? stored.length, item]);
    return [...left, ...placed].sort(([a], [b]) => a - b).map(([, item]) => item);
  }

  private isWholeService(): boolean {
    return this.live.kind === 'Service' && own(this.sent.spec, 'selector') != null;
  }

  /** Where each sent item is stored. */
  private pair(sent: unknown[], stored: unknown[], keys: Keys, path: readonly string[]): (number | undefined)[] {
    const places = groupBy(stored.keys(), (at) => identity(stored[at], keys));
    const pairs = sent.map((item) => places.get(identity(item, keys))?.shift());
    if (path.at(-1) !== 'ports') return pairs;
    const isOnly = this.live.kind === 'Service' && sent.length === 1 && stored.length === 1;
    const isWhole = this.isWholeService();
    const free = new Set([...places.values()].flat());
    // Names decide first, so that a likeness takes no port that another has by name.
    for (const mayGuess of [false, true]) {
      for (const [index, item] of sent.entries()) {
        pairs[index] ??= [...free].find((at) =>
          isRenumbered(item, stored[at], mayGuess && isOnly, mayGuess && isWhole),
        );
        free.delete(pairs[index] ?? -1);
      }
    }
    return pairs;
  }
}

/** A selector with keys added selects nothing, so it is replaced, unless a null in it shows it to be a fragment. */
function isWholeSelector(sent: Record<string, unknown>, { path }: Place): boolean {
  const hasNull = (map: unknown): boolean => isRecord(map) && Object.values(map).includes(null);
  return /^(s|\w+S)elector$/.test(path.at(-1) ?? '') && !hasNull(sent) && !hasNull(sent.matchLabels);
}

/** In a whole Service, a target that only repeats the port's number follows it to the new one. */
function withoutDefaultTarget(port: unknown): unknown {
  return isRecord(port) && port.targetPort === port.port ? { ...port, targetPort: undefined } : port;
}
