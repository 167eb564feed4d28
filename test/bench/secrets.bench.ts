// Masking alone, in this process. Each figure is the median of 15 runs on input that no earlier run has seen.
import { readFileSync } from 'node:fs';
import { maskData } from '../../src/secrets/data.ts';
import { maskedFileDiff } from '../../src/secrets/diff.ts';
import { maskFile, restoreFile } from '../../src/secrets/file.ts';
import { maskText } from '../../src/secrets/text.ts';
import { median, report, timed } from './measure.ts';

const policy = { expose: false, concealed: [], credentials: [`ptr_${'k'.repeat(44)}`] };

async function medianOf(prepare, work) {
  const times = [];
  for (let run = 0; run < 15; run++) {
    const input = prepare(run);
    times.push(await timed(() => work(input)));
  }
  return median(times);
}

const service = (run, index) => `  app${index}:
    image: registry.example/app${index}:1.0
    restart: always # keep
    environment:
      DB_PASSWORD: secret-${run}-${index}-value
      WORKERS: "${index}"
    ports:
      - "${8000 + index}:80"
    volumes:
      - data${index}:/data
    labels:
      - traefik.http.routers.app${index}.rule=Host(app${index})
      - tier=web
    healthcheck:
      test: ["CMD", "true"]
      interval: 5s
    deploy:
      replicas: 1
    networks: [front]

`;
const compose = (run) => `services:\n${Array.from({ length: 250 }, (_, index) => service(run, index)).join('')}`;
const edit = await medianOf(compose, (file) => {
  const sent = maskFile(file, policy).replace('app7:1.0', 'app7:2.0');
  return maskedFileDiff(file, restoreFile(sent, file, policy), policy, sent);
});
report('Mask, restore and diff 5,000 lines with 500 variables', edit, 'ms', { most: 100 });

for (const file of ['docker-26.1/containers.json', 'k8s-1.34/pods.json']) {
  const reply = JSON.parse(readFileSync(new URL(`../fixtures/${file}`, import.meta.url), 'utf8'));
  const items = reply.items ?? reply;
  const json = JSON.stringify(
    Array(Math.ceil(5e6 / JSON.stringify(items).length))
      .fill(items)
      .flat(),
  );
  report(`Parse 5 MB of ${file}`, await medianOf(() => json, JSON.parse), 'ms');
  report(
    `Mask 5 MB of ${file}`,
    await medianOf(
      () => JSON.parse(json),
      (value) => maskData(value, policy),
    ),
    'ms',
  );
}

const line = '2027-01-02T08:00:00Z 10.0.0.1 "GET /items?page=2&token=abc HTTP/1.1" 200 512 user=me@example.com\n';
report(
  'Mask 5 MB of log',
  await medianOf(
    () => line.repeat(5e6 / line.length),
    (log) => maskText(log, policy),
  ),
  'ms',
);
