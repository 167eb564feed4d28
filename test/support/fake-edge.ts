// A small edge fleet behind the fake Portainer, which stores writes in the way that the real one does.
import { environment, serve } from './fake-portainer.ts';

export const TILL = `services:
  till:
    image: shop/till:4.1 # pinned
    environment:
      DB_PASSWORD: CANARY-till-password
`;

export const device = (Id, more = {}) =>
  environment(Id, `shop-${Id}`, { Type: 4, Heartbeat: true, LastCheckInDate: Math.floor(Date.now() / 1000), ...more });

/** A status entry from report types, or from whole reports. */
export const reports = (...all) => ({ Status: all.map((each) => (typeof each === 'number' ? { Type: each } : each)) });

/** The stack `till` runs on the group `pilot` (shops 1 and 2). The group `rest` has shops 3 and 4, of which 4 is offline. */
export async function serveFleet(t, { stack: given = {}, file = TILL, routes = {}, settings } = {}) {
  const Status = { 1: reports(3, 8, 1, 7), 2: reports(3, 8, 1, 7) };
  const stack = { Id: 1, Name: 'till', Version: 3, DeploymentType: 0, EdgeGroups: [1], Status, ...given };
  const groups = [
    { Id: 1, Name: 'pilot', Dynamic: false, PartialMatch: false, Endpoints: [1, 2] },
    { Id: 2, Name: 'rest', Dynamic: false, PartialMatch: false, Endpoints: [3, 4] },
    { Id: 3, Name: 'clusters', Dynamic: false, PartialMatch: false, Endpoints: [5] },
  ];
  const stored = { file };
  const served = await serve(
    t,
    {
      'GET /endpoints': [
        device(1),
        device(2),
        device(3),
        device(4, { Heartbeat: false }),
        device(5, { Type: 7 }),
        environment(9, 'local'),
      ],
      'GET /edge_groups': groups,
      'PUT /edge_groups/:id': ({ params, body }) => Object.assign(groups[params.id - 1], body),
      'GET /edge_jobs': [],
      'GET /edge_stacks': [stack],
      'GET /edge_stacks/1': stack,
      'GET /edge_stacks/1/file': () => ({ StackFileContent: stored.file }),
      'PUT /edge_stacks/1'({ body }) {
        if (body.UpdateVersion) {
          stored.file = body.StackFileContent;
          Object.assign(stack, { Version: stack.Version + 1, Status: {} });
        }
        return Object.assign(stack, { EdgeGroups: body.EdgeGroups });
      },
      'POST /edge_stacks/create/string': ({ body }) => Object.assign(stack, body, { Version: 1, Status: {} }),
      ...routes,
    },
    settings,
  );
  return { ...served, stack, stored, sent: () => served.portainer.writes().at(-1)?.body };
}
