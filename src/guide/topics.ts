export const TOPICS = {
  select: `select is JMESPath. It runs on the masked result; a table is an array of rows keyed by its headers. limit and offset apply afterwards.
Some columns: [].{name:name,state:state}
Filter on text: [?state=='exited'].name
Filter on a number or boolean (backticks hold JSON): [?exit_code > \`0\`].name
Part of a text that may be missing: [?contains(stack || '', 'media')].name
Count: length([?health=='unhealthy'])
Top five: reverse(sort_by([?running != null], &running))[:5]
A key with dots or dashes takes double quotes: [?Labels."com.docker.compose.project"=='shop'].Names[0]
Kubernetes lists are under items: items[].{name:metadata.name,phase:status.phase}
What keys are there: keys(@) on an object, keys([0]) on a list`,

  noise: `Raw payloads are mostly noise, so always pass select.
/endpoints: Snapshots, Kubernetes and SecuritySettings are the bulk. query_params excludeSnapshots=true drops the first.
/stacks: ResourceControl and GitConfig. The file is at /stacks/{id}/file.
Docker /containers/json: Labels, NetworkSettings and Mounts. It hides stopped containers without all=true.
Docker /containers/{id}/json: HostConfig and GraphDriver. State, Config and Mounts hold what matters.
Kubernetes: managedFields is removed for you; annotations and spec.template are the rest. Narrow upstream with labelSelector, fieldSelector or a namespace.
Enums: environment Type 1 Docker, 2 agent, 3 Azure, 4 edge, 5 Kubernetes, 6 its agent, 7 its edge; Status 1 up, 2 down. Stack Type 1 Swarm, 2 Compose, 3 Kubernetes; Status 1 active, 2 stopped, 3 deploying, 4 failed. User Role 1 administrator, 2 standard.`,

  routes: `portainer_proxy: /endpoints (start counts from 1; arrays as types[]=1&types[]=2), /endpoint_groups, /tags, /stacks, /stacks/{id}/file, /registries, /users, /teams, /team_memberships, /settings, /custom_templates, /edge_stacks, /edge_groups, /edge_jobs, /gitops/sources (2.43 on), /kubernetes/{id}/namespaces, /docker/{id}/dashboard.
docker_proxy: /info, /version, /system/df, /containers/json, /containers/{id}/json, /containers/{id}/changes, /images/json, /images/{name}/history, /networks, /volumes, /events (since=Unix seconds), /services, /tasks, /nodes. Docker's filters are JSON: filters={"label":["a=b"]}.
kubernetes_proxy: /version, /api/v1/namespaces/{ns}/pods, /api/v1/events, /api/v1/nodes, /apis (every group), /apis/apps/v1/deployments, /apis/metrics.k8s.io/v1beta1/pods.
Refused: sessions (exec, attach, websockets), file streams (use file_read), kubeconfig, follow and watch.
A standard user's lists are filtered silently, so absent may mean hidden.`,

  files: `file_read shows a file or lists a folder in a container (stopped, crashing or without a shell too), a volume or a pod. search, tail, offset and limit work on a file of any size.
file_write takes edits, each matching the masked text once, or content with the base_revision that file_read gave. Leave masks as they are. It restarts the container only with restart: true, and names a revision that puts the earlier file back.
A file from a ConfigMap, a Swarm config or a stack's configs is changed there: k8s_apply, docker_save, stack_update.
exec with toolbox: true runs curl, nslookup or du beside any container, with its network and volumes. To see if it answers: curl -si localhost:PORT`,

  updates: `bulk_update gives each running stack and container the newest build of its tag, one at a time, and stops at the first failure. dry_run is the plan. undo takes it all back; with name, only that stack or container.
exclude takes stacks, services, containers and images: ["postgres", "media/sonarr"]. stacks narrows it to those stacks and containers.
images ["nginx=1.27"] moves all that runs nginx to that tag; image_updates lists newer tags. set_env changes a variable wherever it is already set.
A build that was rolled back is skipped, until stack_update or container_update with pull takes it.`,

  edge: `An edge device polls Portainer; Portainer cannot call it. Its Status is meaningless: it is 1 before the first check-in and stays so.
Trust Heartbeat: it is true while the last check-in is within two intervals plus 20 s. So a dead device looks up for about half a minute.
LastCheckInDate 0 means never connected: an install that was not finished, not an outage.
environment_list applies all this: health is up, down or never_connected.
A live request opens a tunnel, which takes up to two intervals. Async devices have no tunnel, only snapshots.
diagnose and fleet_search open no tunnel, and other lists open none where there are more than five devices. Name a device in environment to ask it live; diagnose and fleet_search also take "all".`,

  limits: `Only the operator can limit this server, in its environment; it then needs a restart. system_status shows what is set.
PORTAINER_MCP_WRITE_SCOPE=staging allows changes only there, by any tool. It takes a list of environments, tag:name, group:name and environment/namespace.
PORTAINER_MCP_PROTECT=vault,kube-* names stacks, containers, services, volumes and namespaces that are never changed.
PORTAINER_READ_ONLY=1 removes every tool that changes something.`,

  secrets: `Env values, Secret data and credentials show as [REDACTED]; logs and files lose whatever looks like a secret. Names stay visible.
You never need a hidden value to change something else: writes merge, and keep what you leave out.
In a file or values that you edit, leave each mask where it is, and it is restored. A mask anywhere else is refused.
To change a secret, send the new value. To see values, the operator sets PORTAINER_EXPOSE_ENV_VALUES to plain (ports, hosts, switches) or 1 (all).`,
} as const;
