// The objects that say who may do what: network policies, roles and admission webhooks.
import type { KubeObject, Selector } from './kubernetes.ts';

export interface PolicyPeer {
  podSelector?: Selector;
  namespaceSelector?: Selector;
  ipBlock?: { cidr: string };
}

export interface PolicyRule {
  from?: PolicyPeer[];
  to?: PolicyPeer[];
  ports?: { port?: number | string; endPort?: number; protocol?: string }[];
}

export interface NetworkPolicy extends KubeObject {
  spec: { podSelector?: Selector; policyTypes?: string[]; ingress?: PolicyRule[]; egress?: PolicyRule[] };
}

export interface Role extends KubeObject {
  rules?: { verbs: string[]; resources?: string[]; apiGroups?: string[] }[] | null;
}

export interface RoleBinding extends KubeObject {
  roleRef: { kind: string; name: string };
  subjects?: { kind: string; name: string; namespace?: string }[];
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: {
    name: string;
    failurePolicy?: string;
    clientConfig: { service?: { name: string; namespace: string } };
  }[];
}
