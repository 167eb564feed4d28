// Portainer's own records, but for stacks.
import { isRecord, omit } from '../../base/json.ts';
import { altering, type Inquiry, type Rule, reaching, repeatable, sentFields } from './rule.ts';

type Item = Readonly<Record<string, unknown>>;

const WITH_OWN_ROUTE =
  'users|teams|registries|endpoints|endpoint_groups|edge_groups|edge_stacks|edge_jobs|custom_templates|gitops/sources';
const ONLY_LISTED = 'tags|webhooks|team_memberships|users/\\d+/tokens|users/\\d+/helm/repositories';

const first = ({ parts: [path = ''] }: Inquiry): string => path;
const idOf = (item: Item): string => String(item.Id ?? item.ID ?? item.id);
const nameOf = (item: Item): unknown => item.Name ?? item.Username ?? item.Title ?? item.name;

/** All but what changes by itself. */
const stored = (item: Item): unknown =>
  omit(item, 'Snapshots', 'Status', 'LastCheckInDate', 'Heartbeat', 'QueryDate', 'Kubernetes', 'lastSync', 'status');

function itemsIn(list: unknown): Item[] {
  const items = isRecord(list) ? list.UserRepositories : list;
  return Array.isArray(items) ? items.filter(isRecord) : [];
}

const listed = (list: unknown, { parts: [, id] }: Inquiry): Item | undefined =>
  itemsIn(list).find((each) => idOf(each) === id);

/** Those with the name that is being created, where such things have one. */
async function namesakes(inquiry: Inquiry): Promise<Item[]> {
  const [path, name] = [first(inquiry), nameOf(sentFields(inquiry.request))];
  const query =
    path === '/endpoints' ? `?${new URLSearchParams({ name: String(name), excludeSnapshots: 'true' })}` : '';
  const isNamed = (item: Item): boolean => String(nameOf(item)).toLowerCase() === String(name).toLowerCase();
  return itemsIn(await inquiry.look(path + query)).filter((each) => name === undefined || isNamed(each));
}

const creation: Rule<string[]> = {
  methods: ['POST'],
  path: new RegExp(`^(/(?:${WITH_OWN_ROUTE}|${ONLY_LISTED}))(?:/create/\\w+)?$`),
  // A template may be cloned first, and an environment contacted.
  patienceMs: 5000,
  witness: async (inquiry) => (await namesakes(inquiry)).map(idOf),
  async outcome(inquiry, known) {
    const body = (await namesakes(inquiry)).find((each) => !known.includes(idOf(each)));
    return body && { body };
  },
};

/** A user is in a team once at most, so nothing needs to be read beforehand. */
const membership: Rule = {
  methods: ['POST'],
  path: /^(\/team_memberships)$/,
  patienceMs: creation.patienceMs,
  async outcome(inquiry) {
    const { UserID, TeamID } = sentFields(inquiry.request);
    const all = itemsIn(await inquiry.look(first(inquiry)));
    const body = all.find((each) => each.UserID === UserID && each.TeamID === TeamID);
    return body && { body };
  },
};

/** The list of git sources is cached for 30 s, so the ids that a new one could have are asked for one by one. */
async function sourcesFrom(inquiry: Inquiry, highest: number): Promise<Item[]> {
  const ids = Array.from({ length: 10 }, (_, index) => highest + index + 1);
  return (await Promise.all(ids.map((id) => inquiry.look<Item>(`/gitops/sources/${id}`)))).flatMap<Item>(
    (each) => each ?? [],
  );
}

const highestIn = (items: readonly Item[], least = 0): number => Math.max(least, ...items.map(idOf).map(Number));

const gitSource: Rule<number> = {
  methods: ['POST'],
  path: /^\/gitops\/sources\/git$/,
  patienceMs: 5000,
  async witness(inquiry) {
    const highest = highestIn(itemsIn(await inquiry.look('/gitops/sources')));
    return highestIn(await sourcesFrom(inquiry, highest), highest);
  },
  async outcome(inquiry, highest) {
    const body = (await sourcesFrom(inquiry, highest)).find(({ name }) => name === sentFields(inquiry.request).name);
    return body && { body };
  },
};

const OWN = new RegExp(`^(/(?:${WITH_OWN_ROUTE})/\\d+)$`);
const LISTED = new RegExp(`^(/(?:${ONLY_LISTED}))/(\\d+)(?:/reassign)?$`);

export const RECORD_RULES: readonly Rule[] = [
  membership,
  creation,
  gitSource,
  reaching({ methods: ['DELETE'], path: OWN }, first, (now) => !now),
  reaching({ methods: ['DELETE'], path: LISTED }, first, (list, inquiry) => !listed(list, inquiry)),
  altering({ methods: ['PUT'], path: OWN }, first, stored),
  altering({ methods: ['PUT'], path: /^(\/settings|\/ssl|\/gitops\/sources\/\d+)(?:\/access)?$/ }, first, stored),
  altering({ methods: ['PUT'], path: LISTED }, first, listed),
  // These set a state that has no route to read it by.
  { ...repeatable({ methods: ['POST', 'PUT', 'DELETE'], path: /^\/resource_controls(\/\d+)?$/ }), ifDone: [404, 409] },
  repeatable({ methods: ['PUT'], path: /^\/endpoints\/\d+\/(registries\/\d+|pools\/[^/]+\/access)$/ }),
  repeatable({ methods: ['POST'], path: /^\/(endpoints\/\d+\/snapshot|edge_jobs\/\d+\/tasks\/[^/]+\/logs)$/ }),
];
