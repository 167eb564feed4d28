// The fields of Kubernetes' objects that we read.

export type Labels = Readonly<Record<string, string>>;

/** A kind of object, and where the API keeps it. */
export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly shortNames?: readonly string[];
}

/** Names one object. */
export interface Ref {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
}

export interface Owner extends Ref {
  readonly uid: string;
  readonly controller?: boolean;
}

/** A set of fields in server-side apply's notation: `f:` a field, `k:` a list item by its keys, `v:` one by its value. */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: Owner[];
  managedFields?: {
    manager: string;
    operation: string;
    apiVersion?: string;
    subresource?: string;
    time?: string;
    fieldsV1?: FieldSet;
  }[];
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  spec?: object;
  status?: { phase?: string; conditions?: Condition[] };
}

export interface Selector {
  matchLabels?: Labels;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

export interface EnvVar {
  name: string;
  value?: string;
  valueFrom?: Partial<Record<'secretKeyRef' | 'configMapKeyRef', { name: string; key: string; optional?: boolean }>>;
}

/** A Secret or ConfigMap as a pod names it. `items` picks keys. */
export interface DataRef {
  name?: string;
  optional?: boolean;
  items?: { key: string }[];
}

export interface Probe {
  httpGet?: { path?: string; port: number | string };
  tcpSocket?: { port: number | string };
  grpc?: { port: number };
  exec?: { command?: string[] };
  initialDelaySeconds?: number;
  timeoutSeconds?: number;
  periodSeconds?: number;
  failureThreshold?: number;
}

export interface SecurityContext {
  privileged?: boolean;
  runAsUser?: number;
  runAsGroup?: number;
  runAsNonRoot?: boolean;
  fsGroup?: number;
  readOnlyRootFilesystem?: boolean;
  capabilities?: { add?: string[] };
}

export interface VolumeMount {
  name: string;
  mountPath: string;
  subPath?: string;
  subPathExpr?: string;
  readOnly?: boolean;
}

export interface Container {
  workingDir?: string;
  command?: string[];
  args?: string[];
  name: string;
  image: string;
  env?: EnvVar[];
  envFrom?: { prefix?: string; secretRef?: DataRef; configMapRef?: DataRef }[];
  ports?: { name?: string; containerPort: number; hostPort?: number; protocol?: string }[];
  volumeMounts?: VolumeMount[];
  livenessProbe?: Probe;
  readinessProbe?: Probe;
  startupProbe?: Probe;
  securityContext?: SecurityContext;
  resources?: { limits?: Labels; requests?: Labels };
  /** "Always" makes an init container a sidecar. */
  restartPolicy?: string;
}

export interface Volume {
  name: string;
  emptyDir?: object;
  hostPath?: { path: string };
  secret?: DataRef & { secretName: string };
  configMap?: DataRef;
  persistentVolumeClaim?: { claimName: string; readOnly?: boolean };
  projected?: { sources?: { secret?: DataRef; configMap?: DataRef; serviceAccountToken?: object }[] };
  downwardAPI?: object;
  csi?: { driver: string };
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  volumes?: Volume[];
  nodeName?: string;
  schedulerName?: string;
  priority?: number;
  readinessGates?: object[];
  schedulingGates?: { name: string }[];
  nodeSelector?: Labels;
  affinity?: {
    nodeAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: { nodeSelectorTerms: Selector[] } };
  };
  serviceAccountName?: string;
  imagePullSecrets?: DataRef[];
  hostAliases?: { hostnames?: string[] }[];
  hostNetwork?: boolean;
  hostPID?: boolean;
  shareProcessNamespace?: boolean;
  securityContext?: SecurityContext;
  restartPolicy?: string;
}

export interface Termination {
  exitCode: number;
  reason?: string;
  message?: string;
  finishedAt?: string;
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: Termination;
}

export interface ContainerStatus {
  name: string;
  image?: string;
  imageID?: string;
  ready: boolean;
  restartCount: number;
  state?: ContainerState;
  lastState?: ContainerState;
  user?: { linux?: { uid: number; gid: number } };
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: KubeObject['status'] & {
    reason?: string;
    message?: string;
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
    ephemeralContainerStatuses?: ContainerStatus[];
    podIP?: string;
  };
}

export interface PodTemplate {
  metadata?: Partial<Metadata>;
  spec: PodSpec;
}

/** A Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or CronJob. Only the last has no `template`. */
export interface Workload extends KubeObject {
  spec: {
    replicas?: number;
    paused?: boolean;
    suspend?: boolean;
    selector?: Selector;
    template?: PodTemplate;
    serviceName?: string;
    concurrencyPolicy?: string;
    jobTemplate?: { metadata?: Partial<Metadata>; spec: { template: PodTemplate } };
    strategy?: { type?: string; rollingUpdate?: { maxSurge?: number | string; maxUnavailable?: number | string } };
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
    volumeClaimTemplates?: KubeObject[];
    persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string; whenScaled?: string };
  };
  status?: KubeObject['status'] & {
    observedGeneration?: number;
    replicas?: number;
    readyReplicas?: number;
    updatedReplicas?: number;
    availableReplicas?: number;
    updateRevision?: string;
    desiredNumberScheduled?: number;
    currentNumberScheduled?: number;
    updatedNumberScheduled?: number;
    numberReady?: number;
    numberAvailable?: number;
    /** A count on a Job, and a list of Jobs on a CronJob. */
    active?: number | object[];
    lastScheduleTime?: string;
    lastSuccessfulTime?: string;
  };
}

export interface Node extends KubeObject {
  spec?: { unschedulable?: boolean; taints?: { key: string; value?: string; effect: string }[] };
  status?: KubeObject['status'] & { allocatable?: Labels };
}

export interface Service extends KubeObject {
  spec: {
    type?: string;
    selector?: Labels;
    clusterIP?: string;
    externalName?: string;
    externalIPs?: string[];
    ports?: ServicePort[];
  };
  status?: KubeObject['status'] & { loadBalancer?: { ingress?: object[] } };
}

export interface ServicePort {
  name?: string;
  port: number;
  targetPort?: number | string;
  nodePort?: number;
  protocol?: string;
}

export interface EndpointSlice extends KubeObject {
  endpoints?: { conditions?: { ready?: boolean } }[] | null;
}

export interface Claim extends KubeObject {
  spec: { accessModes?: string[]; volumeName?: string; storageClassName?: string; resources?: { requests?: Labels } };
}

export interface PersistentVolume extends KubeObject {
  spec: {
    persistentVolumeReclaimPolicy?: string;
    accessModes?: string[];
    storageClassName?: string;
    capacity?: Labels;
  };
}

/** A Secret, whose values are base64, or a ConfigMap. */
export interface DataObject extends KubeObject {
  data?: Record<string, string>;
  stringData?: Record<string, string>;
}

export interface KubeEvent extends KubeObject {
  type?: string;
  reason?: string;
  message?: string;
  count?: number;
  firstTimestamp?: string | null;
  lastTimestamp?: string | null;
  eventTime?: string | null;
  series?: { count?: number; lastObservedTime?: string };
  involvedObject: Ref & { uid?: string; fieldPath?: string };
}

export interface IngressBackend {
  service?: { name: string; port?: { name?: string; number?: number } };
}

export interface Ingress extends KubeObject {
  spec?: {
    ingressClassName?: string;
    tls?: { secretName?: string }[];
    defaultBackend?: IngressBackend;
    rules?: { host?: string; http?: { paths?: { path?: string; pathType?: string; backend: IngressBackend }[] } }[];
  };
  status?: Service['status'];
}

export interface Autoscaler extends KubeObject {
  spec: {
    scaleTargetRef: Ref;
    minReplicas?: number;
    maxReplicas: number;
    metrics?: { resource?: { name: string; target?: { type?: string } } }[];
  };
}

export interface DisruptionBudget extends KubeObject {
  spec: { selector?: Selector; minAvailable?: number | string; maxUnavailable?: number | string };
  status?: KubeObject['status'] & { disruptionsAllowed?: number; expectedPods?: number; desiredHealthy?: number };
}
