// A Helm chart repository on loopback, with the chart `shop` in two versions.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { scratchDirectory } from './client.ts';

const TEMPLATE = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    helm.sh/chart: shop-{{ .Chart.Version }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: {{ .Values.image.name }}:{{ .Values.image.tag }}
          command: [sleep, "3600"]
          args: []
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ .Values.auth.password | quote }}
  licence: {{ .Values.activation | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations:
    helm.sh/resource-policy: keep
data:
  colour: {{ required "colour is required" .Values.colour | quote }}
  mode: {{ .Values.mode | quote }}
`;

const VALUES =
  'replicas: 1\nimage: {name: busybox, tag: "1"}\nauth: {password: ""}\nactivation: ""\ncolour: grey\nmode: 0\n';

function pack(version, more) {
  const folder = scratchDirectory();
  const files = {
    'Chart.yaml': `apiVersion: v2\nname: shop\nversion: ${version}\nappVersion: "${version}"\n`,
    'values.yaml': VALUES,
    'templates/all.yaml': TEMPLATE,
    'templates/NOTES.txt': 'Log in with {{ .Values.auth.password }}\n',
    ...more,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, 'shop', path)), { recursive: true });
    writeFileSync(join(folder, 'shop', path), text);
  }
  return execFileSync('tar', ['-czf', '-', '-C', folder, 'shop']);
}

/** `filesOf` gives a version's further files. */
export async function startChartServer(filesOf = () => ({})) {
  const versions = ['1.1.0', '1.0.0'];
  const archives = Object.fromEntries(
    versions.map((version) => [`shop-${version}.tgz`, pack(version, filesOf(version))]),
  );
  const entry = (version) => ({
    apiVersion: 'v2',
    name: 'shop',
    version,
    description: 'A web store',
    urls: [`shop-${version}.tgz`],
  });
  const files = {
    ...archives,
    'index.yaml': JSON.stringify({ apiVersion: 'v1', entries: { shop: versions.map(entry) } }),
  };
  const server = createServer((request, response) => {
    const file = !request.url.includes('missing') && files[request.url.split('/').at(-1)];
    response.writeHead(file ? 200 : 404).end(file || '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
