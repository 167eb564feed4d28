import * as z from 'zod';
import type { Context } from '../context.ts';
import { withoutManagedFields } from '../model/kubernetes-objects.ts';
import { applyAndRestart } from '../operations/kubernetes/apply/and-restart.ts';
import { applyManifest } from '../operations/kubernetes/apply/apply.ts';
import { controlWorkload } from '../operations/kubernetes/control/control.ts';
import { controlNode } from '../operations/kubernetes/control/nodes.ts';
import { restartUsers } from '../operations/kubernetes/control/restart-users.ts';
import { runCronJob } from '../operations/kubernetes/control/run.ts';
import { deleteObject } from '../operations/kubernetes/delete.ts';
import { where } from '../operations/kubernetes/inputs.ts';
import { locateNode, locateTarget } from '../operations/kubernetes/locate.ts';
import { describeObject } from '../operations/kubernetes/read/inspect.ts';
import { findResources, listFullObjects, listKinds, listObjects } from '../operations/kubernetes/read/list.ts';
import { holdsData } from '../operations/kubernetes/users.ts';
import { data } from '../output/result.ts';
import { type Cluster, kubernetes } from '../portainer/kubernetes/cluster.ts';
import { concealObject } from '../portainer/kubernetes/conceal.ts';
import { count, detail, documentText, flag, names, optional, required, variables } from '../tool/inputs.ts';
import type { ToolServer } from '../tool/types.ts';
import { resolveEnvironment } from '../toolkit/environments.ts';

/** The arguments that each action of k8s_control takes, beside its target. */
const OPTIONS: Readonly<Record<string, readonly string[]>> = {
  scale: ['replicas'],
  restart: [],
  set_image: ['image', 'container'],
  set_env: ['set_env', 'unset_env', 'container'],
  set_limits: ['memory', 'cpus', 'container'],
  rollback: ['revision'],
  run: [],
  suspend: [],
  resume: [],
  cordon: [],
  uncordon: [],
  drain: ['force'],
};

export function register(server: ToolServer, ctx: Context): void {
  const clusterOf = async (environment: string | undefined): Promise<Cluster> =>
    kubernetes(ctx, await resolveEnvironment(ctx, environment, 'kubernetes'));

  server.registerTool(
    'k8s_list',
    {
      title: 'List objects',
      description: 'Kubernetes objects of any kind (pods, events, custom).',
      effect: 'read',
      input: {
        kind: required,
        ...where,
        name: optional,
        state: optional.describe('A status, or "problem"'),
        label_selector: optional,
        field_selector: optional,
        detail,
      },
    },
    async (args) => {
      const cluster = await clusterOf(args.environment);
      const listing = { ...args, labels: args.label_selector, fields: args.field_selector };
      const resources = await findResources(cluster, args.kind);
      if (resources.length === 1)
        return (args.detail === 'full' ? listFullObjects : listObjects)(cluster, resources[0], listing);
      if (args.detail === 'full') ctx.refuse('detail: full takes one kind.', 'Name one, or leave out detail.');
      return listKinds(cluster, resources, listing);
    },
  );

  server.registerTool(
    'k8s_inspect',
    {
      title: 'Inspect object',
      description: 'One Kubernetes object: state, owners, pods, revisions, events, spec.',
      effect: 'read',
      returnsObject: true,
      input: { kind: optional, name: optional.describe('Or kind/name'), ...where, detail },
      unlisted: { pod: optional, workload: optional },
    },
    async (args) => {
      const { cluster, object } = await locateTarget(ctx, args);
      concealObject(ctx, object);
      return data(args.detail === 'full' ? withoutManagedFields(object) : await describeObject(cluster, object));
    },
  );

  server.registerTool(
    'k8s_apply',
    {
      title: 'Apply manifest',
      description: 'Apply Kubernetes YAML. Omitted fields are kept, unless prune.',
      effect: 'write',
      input: {
        content: documentText.unwrap(),
        ...where,
        prune: flag,
        restart: flag.describe('Users of its Secrets, ConfigMaps'),
        timeout_seconds: count,
      },
      restoresMasks: ['content'],
    },
    async (args) => (args.restart ? applyAndRestart : applyManifest)(await clusterOf(args.environment), args),
  );

  server.registerTool(
    'k8s_control',
    {
      title: 'Control workload',
      description: 'Change a Kubernetes workload or node. Preview a drain first.',
      effect: 'write',
      input: {
        action: z.enum([
          'scale',
          'restart',
          'set_image',
          'set_env',
          'set_limits',
          'rollback',
          'run',
          'suspend',
          'resume',
          'cordon',
          'uncordon',
          'drain',
        ]),
        workload: optional.describe('kind/name; secret/x restarts its users'),
        name: optional.describe('Node'),
        ...where,
        replicas: count,
        image: optional,
        container: optional,
        set_env: variables,
        unset_env: names,
        memory: optional,
        cpus: z.number().min(0).optional(),
        revision: count,
        force: flag.describe('Drain unowned, emptyDir pods'),
        timeout_seconds: count,
      },
      unlisted: { kind: optional, node: optional },
    },
    async (args) => {
      const { action } = args;
      const given = Object.entries(args).flatMap(([name, value]) =>
        value === undefined || value === false ? [] : name,
      );
      const stray = given.find(
        (name) => Object.values(OPTIONS).flat().includes(name) && !OPTIONS[action]?.includes(name),
      );
      if (stray) ctx.refuse(`${action} does not take ${stray}; nothing was done.`, 'Make one change in each call.');
      const target = { ...args, name: args.name ?? args.node };
      if (action === 'cordon' || action === 'uncordon' || action === 'drain')
        return controlNode(await locateNode(ctx, target), { ...args, action });
      const located = await locateTarget(ctx, target, action === 'run' ? 'cronjob' : undefined);
      if (action === 'run') return runCronJob(located, args.timeout_seconds);
      if (action === 'restart' && holdsData(located.object)) return restartUsers(located, args.timeout_seconds);
      return controlWorkload(located, { ...args, action });
    },
  );

  server.registerTool(
    'k8s_delete',
    {
      title: 'Delete object',
      description: 'Delete a Kubernetes object.',
      effect: 'delete',
      input: { kind: required, name: required, ...where, force: flag },
      unlisted: { timeout_seconds: count },
    },
    async (args) => deleteObject(await locateTarget(ctx, args), args),
  );
}
