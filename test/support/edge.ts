// Edge things for live tests, and devices that are played by plain HTTP requests.
import { randomUUID } from 'node:crypto';
import { api, PORTAINER_URL, uniqueName } from './live.ts';

/** Runs removals last to first when the test `t` ends, since Portainer keeps a group that is in use. */
export function cleanups(t) {
  const steps = [];
  t.after(async () => {
    for (const step of steps.reverse()) await step().catch(() => {});
  });
  return (step) => steps.push(step);
}

export async function named(path, name) {
  return (await api('GET', path)).find((each) => (each.Name ?? each.Title) === name);
}

/** A name for something that a tool will make, and that is removed with the test. */
export function reserve(later, path, word) {
  const name = uniqueName(word);
  later(async () => api('DELETE', `${path}/${(await named(path, name)).Id}`));
  return name;
}

export async function makeGroup(later, word, devices) {
  const Name = reserve(later, '/edge_groups', word);
  return api('POST', '/edge_groups', { Name, Endpoints: devices.map(({ Id }) => Id) });
}

export async function makeTag(later) {
  const tag = await api('POST', '/tags', { Name: uniqueName('tag') });
  later(() => api('DELETE', `/tags/${tag.ID}`));
  return tag;
}

/** An edge environment that has never connected. */
export async function makeDevice(later, name = uniqueName('device'), tags = []) {
  const form = new FormData();
  const fields = { Name: name, EndpointCreationType: '4', ContainerEngine: 'docker', URL: 'https://portainer.test' };
  for (const [key, value] of Object.entries({ ...fields, TagIds: JSON.stringify(tags.map(({ ID }) => ID)) })) {
    form.set(key, value);
  }
  const { Id, Name, EdgeID } = await api('POST', '/endpoints', form);
  later(() => api('DELETE', `/endpoints/${Id}`));
  return { Id, Name, edgeId: EdgeID || randomUUID() };
}

async function asAgent(device, method, path, body, headers = {}) {
  const response = await fetch(`${PORTAINER_URL}/api${path}`, {
    method,
    headers: {
      'x-portaineragent-edgeid': device.edgeId,
      'portainer-agent-platform': '1',
      'x-portainer-no-body': 'true',
      ...headers,
    },
    body: body && JSON.stringify(body),
  });
  const text = await response.text();
  if (response.status >= 400) throw new Error(`${method} ${path}: ${response.status} ${text}`);
  return { text, etag: response.headers.get('etag') };
}

/** The device's stacks and jobs. Like a real agent, it keeps its last answer when Portainer says that nothing changed. */
export async function checkIn(device) {
  const headers = device.etag ? { 'if-none-match': device.etag } : {};
  const { text, etag } = await asAgent(device, 'GET', `/endpoints/${device.Id}/edge/status`, undefined, headers);
  if (text) Object.assign(device, { etag, orders: JSON.parse(text) });
  return device.orders;
}

export const [FAILED, RUNNING] = [2, 7];

export function report(device, stack, Status, reason) {
  const body = { EndpointID: device.Id, Status, Error: reason, Version: stack.Version };
  return asAgent(device, 'PUT', `/edge_stacks/${stack.Id}/status`, body);
}

export function uploadLog(device, job, FileContent) {
  return asAgent(device, 'POST', `/endpoints/${device.Id}/edge/jobs/${job.Id}/logs`, { FileContent });
}
