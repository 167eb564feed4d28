// Webhooks of Swarm services. A git stack's is one of its auto-update settings.
import { byId, drop, fail, insert, need, newUuid } from './core.ts';

const webhookIn = ({ state, params }) => byId(state.webhooks, params.id, 'webhook');

export const routes = {
  'GET /webhooks'({ state, query }) {
    const { ResourceID, EndpointID } = JSON.parse(query.get('filters') ?? '{}');
    return state.webhooks.filter(
      ({ ResourceId, EndpointId }) =>
        (ResourceID ?? ResourceId) === ResourceId && (EndpointID ?? EndpointId) === EndpointId,
    );
  },
  'POST /webhooks'({ state, body }) {
    need(body, 'ResourceID', 'EndpointID');
    if (body.WebhookType !== 1) fail(400, 'Invalid request payload: only services have webhooks');
    if (state.webhooks.some(({ ResourceId }) => ResourceId === body.ResourceID))
      fail(409, 'The resource has a webhook');
    const target = { ResourceId: body.ResourceID, EndpointId: body.EndpointID, RegistryId: body.RegistryID ?? 0 };
    return insert(state, 'webhooks', { ...target, Type: 1, Token: newUuid(state) });
  },
  'PUT /webhooks/:id': (request) => Object.assign(webhookIn(request), { RegistryId: request.body.RegistryID ?? 0 }),
  // An unknown id is no error here.
  'DELETE /webhooks/:id': ({ state, params }) => drop(state.webhooks, ({ Id }) => Id === Number(params.id)),
};
