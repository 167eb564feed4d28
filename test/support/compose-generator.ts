import { type Random, seeded } from './random.ts';

export interface GeneratedCompose {
  text: string;
  /** Values that masking must remove. Each starts with CANARY. */
  secrets: string[];
  /** Each service's image is unique, and written once. */
  services: { name: string; image: string }[];
}

/** A valid Compose file in the many styles that people write, the same for the same seed. */
export function generateCompose(seed: number, serviceCount?: number): GeneratedCompose {
  const random = seeded(seed);
  const writer = new Writer(random);
  const services = Array.from({ length: serviceCount ?? random.int(1, 5) }, (_, index) => ({
    name: `app${index}`,
    image: `registry.example/app${index}:${random.int(1, 9)}.${random.int(0, 20)}`,
  }));
  const lines = [
    ...writer.maybe(0.3, ['# Héllo: a stack', '---']),
    `x-token: &token ${writer.secret()}`,
    'x-shared: &shared',
    ...writer.indent(writer.variableMap()),
    'x-listed: &listed',
    ...writer.indent(writer.variableList()),
    'x-base: &base',
    ...writer.indent(['restart: unless-stopped', 'environment:', ...writer.indent(writer.variableMap())]),
    '',
    'services:',
    ...services.flatMap(({ name, image }) => writer.indent([`${name}:`, ...writer.indent(writer.service(image))])),
    ...writer.maybe(0.3, [
      'configs:',
      ...writer.indent(['app:', ...writer.indent(['content: |', ...writer.indent(['[db]', 'host = db'])])]),
    ]),
  ];
  if (lines.at(-1)?.endsWith('host = db'))
    lines.push(lines.at(-1)?.replace('host = db', `password = ${writer.secret()}`) ?? '');
  const newline = random.chance(0.3) ? '\r\n' : '\n';
  const text = (random.chance(0.2) ? '\uFEFF' : '') + lines.join(newline) + (random.chance(0.9) ? newline : '');
  return { text, secrets: writer.secrets, services };
}

class Writer {
  readonly secrets: string[] = [];
  private readonly step: string;
  private names = 0;

  constructor(private readonly random: Random) {
    this.step = random.pick(['  ', '  ', '    ', '   ']);
  }

  secret() {
    const secret = `CANARY${this.random.text('abcdefXYZ0123456789', 10)}`;
    this.secrets.push(secret);
    return secret;
  }

  indent(lines: string[]) {
    return lines.map((line) => (line === '' ? line : this.step + line));
  }

  maybe(probability: number, lines: string[]) {
    return this.random.chance(probability) ? lines : [];
  }

  service(image: string) {
    const quote = this.random.pick(['', '', '"', "'"]);
    const extras = [
      () => [`command: ["serve", "--password", "${this.secret()}", "--port", "80"]`],
      () => [`command: serve --token=${this.secret()} --verbose`],
      () => ['command:', ...this.indent(['- --api-key', `- ${this.secret()}`])],
      () => ['command: |', ...this.indent(['set -e', `export DB_PASSWORD=${this.secret()}`, 'exec serve'])],
      () => ['labels:', ...this.indent([`- backup.url=s3://me:${this.secret()}@store/x`, '- tier=web'])],
      () => ['build:', ...this.indent(['context: .', 'args:', ...this.indent(this.variableMap())])],
      () => [`# old password: ${this.secret()}`, 'tmpfs: {mode: 0755}', ''],
    ];
    return [
      ...this.maybe(0.3, ['<<: *base']),
      `image:${this.random.pick([' ', '   '])}${quote}${image}${quote}${this.random.pick(['', ' # pinned'])}`,
      ...this.environment(),
      ...this.random.pick(extras)(),
      ...this.maybe(0.5, ['ports:', `- "${this.random.int(8000, 9000)}:80"`]),
    ];
  }

  private environment() {
    return this.random.pick([
      () => ['environment:', ...this.indent(this.variableMap())],
      () => ['environment:', ...this.indent(['<<: *shared', `${this.name()}: *token`, ...this.variableMap()])],
      () => ['environment:', ...this.indent(this.variableList())],
      () => ['environment:', ...this.variableList()],
      () => [`environment: {${this.name()}: ${this.secret()}, ${this.name()}: "${this.secret()}, x", TZ: UTC}`],
      () => [`environment: [${this.name()}=${this.secret()}, '${this.name()}=${this.secret()}']`],
      () => ['environment: *shared'],
      () => ['environment: *listed'],
    ])();
  }

  private name() {
    return `${this.random.pick(['SETTING', 'DB_PASSWORD', 'API_KEY', 'UPSTREAM', 'X'])}_${this.names++}`;
  }

  variableMap() {
    const entries = [
      () => [`${this.name()}: ${this.secret()}`],
      () => [`${this.name()}:   "${this.secret()} \\" #é" # why`],
      () => [`${this.name()}: '${this.secret()}''s: {x}'`],
      () => [
        `${this.name()}: ${this.random.pick(['|', '>-', '|+', '|- # note'])}`,
        ...this.indent([this.secret(), '', `  # ${this.secret()}`]),
      ],
      () => [`${this.name()}: "${this.secret()}`, ...this.indent([`${this.secret()}"`])],
      () => [`${this.name()}:`, ...this.indent([this.secret(), this.secret()])],
      () => [`${this.name()}: \${OUTER:-${this.secret()}}`],
      () => [`${this.name()}: postgres://me:${this.secret()}@\${HOST}/db`],
      () => [`${this.name()}: \${OUTER}`, `${this.name()}:`, `${this.name()}: ""`, `${this.name()}: 0755`],
      () => [`# ${this.name()}: ${this.secret()}`, `${this.name()}: !!str ${this.secret()}`],
    ];
    return Array.from({ length: this.random.int(1, 4) }, () => this.random.pick(entries)()).flat();
  }

  variableList() {
    const entries = [
      () => [`- ${this.name()}=${this.secret()}`],
      () => [`- "${this.name()}=${this.secret()} #=\\t"`],
      () => [`-   '${this.name()}=a b ${this.secret()}' # why`],
      () => [`- ${this.name()}=\${OUTER-${this.secret()}}`],
      () => ['- |', ...this.indent([`${this.name()}=${this.secret()}`, this.secret()])],
      () => [`# - ${this.name()}=${this.secret()}`, `- ${this.name()}`, `- ${this.name()}=`],
    ];
    return Array.from({ length: this.random.int(1, 4) }, () => this.random.pick(entries)()).flat();
  }
}
