// Reads what a cluster's risks turn on. The values of Secrets are compared here, and never shown.

import { subjectOf } from '../../health/checks/kubernetes-facts.ts';
import { clusterRisks, type RiskFacts } from '../../health/checks/kubernetes-risks.ts';
import type { Variables } from '../../health/checks/variables.ts';
import type { Container, DataObject } from '../../model/kubernetes.ts';
import { SECRETS } from '../../model/kubernetes-kinds.ts';
import { entriesOf } from '../../portainer/kubernetes/conceal.ts';
import type { Examination } from './examine.ts';
import { certificateIn } from './pem.ts';
import type { Visit } from './sweep.ts';
import { readRunning, runningThings } from './workloads.ts';

const SYSTEM = 'kube-system';
const LONGEST_PASSWORD = 2000;

interface SeenSecret {
  readonly key: string;
  readonly entries: Variables;
  readonly certificates: RiskFacts['certificates'];
}

function seeSecret(secret: DataObject): SeenSecret {
  const { name, namespace, annotations = {} } = secret.metadata;
  const entries = entriesOf(secret);
  const certificate = certificateIn(entries.find(([key]) => key === 'tls.crt')?.[1] ?? '', 'tls.crt');
  // cert-manager renews with a third of the time left, however short that is.
  const isBeingRenewed =
    certificate &&
    'cert-manager.io/certificate-name' in annotations &&
    certificate.endsAt - Date.now() > (certificate.endsAt - certificate.startsAt) / 4;
  return {
    key: `${namespace}/${name}`,
    entries: entries.filter(([, value]) => value.length <= LONGEST_PASSWORD),
    certificates: certificate && !isBeingRenewed ? [{ subject: subjectOf(secret), certificate }] : [],
  };
}

/** One that comes from anywhere else is left out, and so is not taken for empty. */
function variablesOf({ env = [], envFrom = [] }: Container, entriesIn: (secret?: string) => Variables): Variables {
  const whole = envFrom.flatMap(({ prefix = '', secretRef }) =>
    entriesIn(secretRef?.name).map(([key, value]) => [prefix + key, value] as const),
  );
  const single = env.map(({ name, value = '', valueFrom }) => {
    const { name: secret, key } = valueFrom?.secretKeyRef ?? {};
    return [name, valueFrom ? entriesIn(secret).find(([each]) => each === key)?.[1] : value] as const;
  });
  return [...new Map([...whole, ...single])].flatMap(([name, value]) =>
    value === undefined ? [] : [[name, value] as const],
  );
}

export async function assessCluster(visit: Visit): Promise<Examination> {
  const { namespace } = visit.scope;
  const read = visit.cluster.collect(SECRETS, { namespace, fields: 'type!=helm.sh/release.v1' }, seeSecret);
  const [running, secrets = []] = await Promise.all([readRunning(visit), visit.optional('Secrets', read)]);
  const byKey = new Map(secrets.map(({ key, entries }) => [key, entries]));
  const certificates = secrets.flatMap((each) => each.certificates);
  // Networking and storage need their privileges.
  const workloads = running.workloads.filter(({ subject }) => namespace !== undefined || subject.namespace !== SYSTEM);
  if (workloads.length < running.workloads.length)
    visit.unchecked.add(`the workloads of ${SYSTEM}, unless it is named`);
  return {
    things: [...runningThings(running), ...certificates.map(({ subject }) => ({ subject, state: '' }))],
    findings: clusterRisks({
      ...running,
      workloads,
      certificates,
      variablesOf: ({ subject }, container) =>
        variablesOf(container, (secret) => byKey.get(`${subject.namespace}/${secret}`) ?? []),
    }),
  };
}
