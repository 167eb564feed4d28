// What the usual images of databases and brokers have in common: their port, their data, and where their logins are set.

type Pairs = readonly (readonly [name: string, value: string])[];

export interface Database {
  readonly name: string;
  readonly image: RegExp;
  readonly port: number;
  /** Each login: the variable of its password, that of its user, and the user where that is not set. */
  readonly logins?: readonly (readonly [password: string, user: string, otherwise?: string])[];
  /** A variable, as NAME=value, that lets anyone in. */
  readonly open?: RegExp;
  /** It reads its passwords only when it first fills its volume. */
  readonly keepsPasswords?: boolean;
  /** Losing what it holds is often intended. */
  readonly isCache?: boolean;
}

const DATABASES: readonly Database[] = [
  {
    name: 'PostgreSQL',
    image: /^(postgres(ql)?|postgis|timescaledb(-ha)?|pgvector|pgvecto-rs)$/,
    port: 5432,
    logins: [
      ['POSTGRES_PASSWORD', 'POSTGRES_USER', 'postgres'],
      ['POSTGRESQL_PASSWORD', 'POSTGRESQL_USERNAME', 'postgres'],
    ],
    open: /^(POSTGRES_HOST_AUTH_METHOD=trust|ALLOW_EMPTY_PASSWORD=yes)$/,
    keepsPasswords: true,
  },
  {
    name: 'MySQL',
    image: /^(mysql(-server)?|mariadb|percona(-server)?)$/,
    port: 3306,
    logins: ['MYSQL', 'MARIADB'].flatMap((prefix) => [
      [`${prefix}_PASSWORD`, `${prefix}_USER`] as const,
      [`${prefix}_ROOT_PASSWORD`, '', 'root'] as const,
    ]),
    open: /^((MYSQL|MARIADB)_)?ALLOW_EMPTY_(ROOT_)?PASSWORD=(?!no$|false$|0$)./,
    keepsPasswords: true,
  },
  {
    name: 'MongoDB',
    image: /^mongo(db)?(-community-server)?$/,
    port: 27017,
    logins: [['MONGO_INITDB_ROOT_PASSWORD', 'MONGO_INITDB_ROOT_USERNAME']],
    keepsPasswords: true,
  },
  {
    name: 'RabbitMQ',
    image: /^rabbitmq$/,
    port: 5672,
    logins: [['RABBITMQ_DEFAULT_PASS', 'RABBITMQ_DEFAULT_USER', 'guest']],
    keepsPasswords: true,
  },
  { name: 'Redis', image: /^(redis(-stack(-server)?)?|valkey|keydb)$/, port: 6379, isCache: true },
  { name: 'Memcached', image: /^memcached$/, port: 11211, isCache: true },
  { name: 'Elasticsearch', image: /^(elasticsearch|opensearch)$/, port: 9200 },
  { name: 'SQL Server', image: /^azure-sql-edge$/, port: 1433, logins: [['MSSQL_SA_PASSWORD', '', 'sa']] },
  { name: 'CouchDB', image: /^couchdb$/, port: 5984, logins: [['COUCHDB_PASSWORD', 'COUCHDB_USER']] },
  { name: 'InfluxDB', image: /^influxdb$/, port: 8086 },
  { name: 'ClickHouse', image: /^clickhouse(-server)?$/, port: 8123 },
  { name: 'Cassandra', image: /^(cassandra|scylla)$/, port: 9042 },
  { name: 'etcd', image: /^etcd$/, port: 2379 },
];

/** Other programs use these ports as well. */
const SHARED_PORTS = [8086, 8123, 9200];

/** "postgres" of docker.io/library/postgres:16. */
export const programOf = (image: string): string => image.replace(/^.*\/|[:@][^/]*$/g, '');

export function databaseOf(image: string, ports: readonly number[] = []): Database | undefined {
  return (
    DATABASES.find((each) => each.image.test(programOf(image))) ??
    DATABASES.find(({ port }) => ports.includes(port) && !SHARED_PORTS.includes(port))
  );
}

/** By its image, its port, or a name such as db or wiki-database. */
export const looksLikeDatabase = (name: string, image: string, ports?: readonly number[]): boolean =>
  /(^|[-_])(db|database)\d*($|[-_])/i.test(name) || databaseOf(image, ports) !== undefined;

export interface Login {
  /** Undefined where any user name goes with it. */
  readonly user?: string;
  readonly password: string;
  /** Where the password is set. */
  readonly variable: string;
}

export function loginsOf(database: Database, variables: Pairs, command: readonly string[]): Login[] {
  const values = new Map(variables);
  const [, required] = /--requirepass[ =]["']?([^\s"']+)/.exec(command.join(' ')) ?? [];
  if (required) return required.includes('$') ? [] : [{ password: required, variable: '--requirepass' }];
  return (database.logins ?? []).flatMap(([variable, user, otherwise]) => {
    const password = values.get(variable);
    return password ? { variable, password, user: values.get(user) || otherwise } : [];
  });
}

export const openingVariable = ({ open }: Database, variables: Pairs): string | undefined =>
  variables.find(([name, value]) => open?.test(`${name}=${value}`))?.[0];
