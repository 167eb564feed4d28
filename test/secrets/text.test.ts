import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { test } from 'node:test';
import { maskArguments, maskEnvValue, ownSecrets, splitEnv } from '../../src/secrets/env.ts';
import { containsMask, MASK, VALUE_MASK } from '../../src/secrets/mask.ts';
import { isSecretName, maskText } from '../../src/secrets/text.ts';
import { exposed, hidden } from './policies.ts';

const lines = (text: string) => text.trim().split('\n');
const DIGEST = 'sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08';
const FILLER = 'Ab3dEf6hIj9lMn2pQr5tUv8xYz1bCd4fGh7j';

/** «» marks what must become a mask. Everything else must stay. */
const SECRETS = lines(String.raw`
connecting to postgres://app:«hunter2»@db:5432/app?sslmode=disable
redis://:«p@ss/w#rd»@cache:6379 and amqp://a:«b»@mq,amqp://c:«d»@mq2
cloning https://«0123456789abcdef0123»@git.example/a.git
https://«${FILLER}:x-oauth-basic»@git.example/a.git
smtp://me@example.com:«hunter2»@mail:587
app:«hunter2»@tcp(db:3306)/app
FATAL: login failed, password=«hunter2»
level=info password="«two words»" user=bob
{"user":"bob","password":"«a\"b»","token":"«abc»","n":1}
{\"client_secret\":\"«abc»\",\"id\":\"x\"}
{'api_key': '«abc»', 'page': 2}
{"pin":1,"password":«123456»,"x":2}
{User:admin Password:«hunter» Host:db}
GET /hook?token=«abc123»&page=2 HTTP/1.1
GET /maps?key=«${FILLER}»&q=1
GET /cb?next=a%3Fpassword%3D«abc» HTTP/1.1
Server=db;User Id=sa;Password=«hunter2»;Database=app
export AWS_SECRET_ACCESS_KEY=«wJalr/K7MDENG+bPxRfiCY»
PGPASSWORD=«x» psql -h db
DB_PASSWORD: «hunter» was rejected
Generated admin password: «abcdefgh»
  password: «correct horse battery»
invalid patch {"name":"DB_PASSWORD","value":"«hunter»"}
https://me:«hunter»@registry.example/web@${DIGEST}
your password is «Tr0ub4dor»
spring.datasource.password = «hunter»
serve --password «hunter» --port 80 --api-key=«abc» --token '«a b»'
java -Djavax.net.ssl.keyStorePassword=«changeit» -jar app.jar
mysql -u root -p«hunter2» app
redis-cli -h cache -a «hunter2» ping
redis-server --requirepass «hunter2»
requirepass «hunter»
password = «correct horse battery» ; the mailer's
password = «hunter» user = bob
SMTP_PASSWORD=«abcd efgh ijkl mnop»
curl -s -u admin:«hunter2» http://x/
Authorization: Bearer «abc.def»
-H "Authorization: Basic «dXNlcjpwYXNz»" -H 'X-Api-Key: «abc»'
Cookie: «sid=abc; theme=dark»
ALTER USER app WITH PASSWORD '«hunter»';
CREATE USER a IDENTIFIED BY '«hunter»';
<password>«hunter»</password>
define('DB_PASSWORD', '«hunter»');
define( 'AUTH_KEY',         '«-x |a;b»' );
'secret' => '«hunter»',
'passwordsalt' => '«hunter»',
/opt/mssql-tools/bin/sqlcmd -S localhost -U sa -P "«hunter»" -Q "SELECT 1"
mosquitto_sub -t health -C 1 -u probe -P «hunter»
dockerconfigjson: «eyJhdXRocyI6e319»
Unseal Key 1: «${FILLER}+/=»
Generated API key: «${FILLER}»
A temporary password is provided for this session: «hunter»
basicauth bob «${btoa(`$2a$14$${FILLER}${FILLER.slice(0, 17)}`)}»
{"auths":{"r":{"auth":"«dXNlcjpwYXNzd29yZA==»"}}}
//registry.example/:_authToken=«abc»
${'${DB_PASSWORD:-«hunter»} and password=${OTHER-«x»}'}
using «ghp_${FILLER}» and «glpat-${FILLER}» and «ptr_${FILLER}=»
got «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» back
docker swarm join «SWMTKN-1-${FILLER}-${FILLER}» 10.0.0.1:2377
basicauth.users=admin:«$$apr1$$H6uskkkW$$IgXLP6ewTrSuBkTrqE8wj/»
POST https://hooks.slack.com/services/«T000/B000/${FILLER}» 200
POST /api/stacks/webhooks/«0b8f3c2e-1111-4222-8333-444455556666» 204
`);

const ORDINARY = lines(`
2027-01-02 08:00:00.123 UTC [71] FATAL:  password authentication failed for user "app"
DETAIL:  Connection matched pg_hba.conf line 100: "host all all all scram-sha-256"
ERROR 1045 (28000): Access denied for user 'root'@'localhost' (using password: YES)
Error: secret "db" not found
MountVolume.SetUp failed for volume "tls" : secret "web-tls-2" not found
couldn't find key password in Secret shop/db
Invalid JWT token: token is expired by 3m2s
failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized
failed to fetch oauth token: Post "https://auth.example/token": dial tcp: i/o timeout
failed to get secret: context deadline exceeded
error reading credentials: open /etc/app/creds: no such file or directory
pull access denied, repository does not exist or may require authorization: server message: insufficient_scope
open /etc/passwd: permission denied
usage: tokens: 512 max_tokens=100 token_count=7 token_type=bearer
PASSWORD_FILE=/run/secrets/x POSTGRES_PASSWORD_FILE=/run/secrets/pg TLS_KEY=/certs/tls.key
${'password=${DB_PASSWORD} token: $TOKEN secret="${A}" ${DB_PASSWORD:?must be set} postgres://a:${PW}@db'}
docker login --password-stdin --username me; kubelet --token-auth-file=/etc/tokens.csv
Pulled nginx@${DIGEST} from docker-pullable://registry.example:5000/web@${DIGEST}
docker-pullable://nginx:1.27@${DIGEST}
10.0.0.1 - - [02/Jan/2027:08:00:00 +0000] "GET /password/reset?email=a@b.example HTTP/1.1" 200 612 "-" "curl/8.5.0"
[error] 29#29: *1 user "bob": password mismatch, client: 10.0.0.1, server: localhost
proxy_pass http://backend:8080/@me; fastcgi_pass 127.0.0.1:9000;
ssh://git@github.com/acme/app.git and git@github.com:acme/app.git
--- PASS: TestLogin (0.01s)
duplicate key value violates unique constraint "users_pkey" Key (id)=(5) key=user:12 cache_key=abc123
PWD=/app public_key=AAAAB3Nza topologyKey: kubernetes.io/hostname secretName: db-1 existingSecret: db
connect to token-service:8080 and auth:9000 with image acme/token:1.2
DB_PASSWORD: changed, API_TOKEN: set, use_token=true, password=
Set PORTAINER_API_KEY to a key from My account. Pass git_token with git_username.
Wrong API key: create one under My account, Access tokens.
WARNING: Using a password on the command line interface can be insecure.
AUTH failed: WRONGPASS invalid username-password pair or user is disabled.
github.com/acme/auth.(*Token).Verify(0xc000123456) /src/auth/token.go:42 +0x1d
Bearer authentication is required; bypass=1 compass: north keyboard=us monkey=see
The --password flag is deprecated
/entrypoint.sh: line 4: DB_PASSWORD: unbound variable
DB_PASSWORD: parameter not set
regcred kubernetes.io/dockerconfigjson 1 5d
Missing required secret: JWT_SECRET
Missing API key: OPENAI_COMPATIBLE_API_KEY
failed to refresh token: oauth2: "invalid_grant"
`);

test('secrets go, and the text around them stays', () => {
  const masked = SECRETS.map((line) => maskText(line.replace(/[«»]/g, ''), hidden));
  assert.deepEqual(
    masked,
    SECRETS.map((line) => line.replace(/«.*?»/g, MASK)),
  );
  assert.deepEqual(
    masked.map((line) => maskText(line, hidden)),
    masked,
  );
});

test("a health check's password goes, though its flag is one letter", () => {
  const argv = ['CMD', '/opt/mssql-tools/bin/sqlcmd', '-U', 'sa', '-P'];
  assert.deepEqual(maskArguments([...argv, 'hunter'], hidden), [...argv, MASK]);
});

test('a secret in a YAML block goes when a file is printed', () => {
  const file = (value) => `app.yml: |\n  jwt_secret: >-\n    ${value}\n    ${value}\n  motd: |\n    hello\n`;
  assert.equal(maskText(file('hunter'), hidden), file(MASK));
});

test('a password that is the word itself does not blank that word in a log', () => {
  assert.deepEqual(ownSecrets([['POSTGRES_PASSWORD', 'password']], ['db']), []);
  assert.deepEqual(ownSecrets([['POSTGRES_PASSWORD', 'password1']], ['db']), ['password1']);
});

test('ordinary log lines stay as they are', () => {
  assert.deepEqual(
    ORDINARY.map((line) => maskText(line, hidden)),
    ORDINARY,
  );
});

test('a private key goes line by line, whatever leads its lines and wherever it is cut', () => {
  const pem = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  const key = lines(String(pem));
  for (const prefix of ['', '    ', '2027-01-02T08:00:00.000000000Z ', 'web | ']) {
    for (const part of [key, key.slice(3), key.slice(0, -3), key.slice(-2)]) {
      const log = ['server started', ...part, 'listening on port 8080'].map((line) => prefix + line);
      const expected = log.map((line) => (/-----|started|listening/.test(line) ? line : prefix + MASK));
      assert.deepEqual(maskText(log.join('\n'), hidden).split('\n'), expected);
    }
  }
  assert.equal(maskText(JSON.stringify({ pem }), hidden), `{"pem":"${key[0]}${MASK}${key.at(-1)}\\n"}`);
});

test('concealed values go in every common encoding, and lines stay', () => {
  const secret = 'p@ss "word"/1';
  const policy = { ...hidden, concealed: [secret, 'first-line\nsecond-line'] };
  const forms = [secret, encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1), btoa(secret)];
  assert.equal(maskText(forms.join(' | '), policy), forms.map(() => MASK).join(' | '));
  assert.equal(maskText('a first-line\nb second-line', policy), `a ${MASK}\nb ${MASK}`);
  const many = Array.from({ length: 300 }, (_, index) => `value-${index}-x`);
  assert.equal(maskText('a value-250-x b value-x', { ...hidden, concealed: many }), `a ${MASK} b value-x`);
});

test("exposing shows workloads' values, and never Portainer's credentials", () => {
  const policy = { expose: true, concealed: ['hunter2-long'], credentials: ['gateway-value'] };
  const shown = 'password=hunter2-long postgres://a:b@db/app';
  assert.equal(maskText(shown, policy), shown);
  assert.equal(
    maskText(`gateway-value ptr_${FILLER} https://me:pw@git.example/a.git`, policy),
    `${MASK} ${MASK} https://me:${MASK}@git.example/a.git`,
  );
});

test('secret names', () => {
  const secret =
    'DB_PASSWORD PGPASSWORD MYSQL_PWD SMTP_PASS apiKey x-api-key SECRET_KEY_BASE API_TOKEN_PROD client-key-data APP_KEY --token';
  const ordinary =
    'PASSWORD_FILE secretName secrets key api_keys token_expiry TokenReview PUBLIC_KEY PWD KEYCLOAK_URL AUTHOR';
  assert.deepEqual(
    secret.split(' ').filter((name) => !isSecretName(name)),
    [],
  );
  assert.deepEqual(ordinary.split(' ').filter(isSecretName), []);
});

test('a variable is blanked unless it is empty, a reference, or on the short list', () => {
  const masked = ['ANY=x=y', 'EMPTY=', 'BARE', 'REF=$(OTHER)', 'TZ=Europe/Berlin', 'tz=x', 'PORT=tcp://a:b@c'].map(
    (entry) => maskEnvValue(...splitEnv(entry), hidden),
  );
  assert.deepEqual(masked, [VALUE_MASK, '', '', '$(OTHER)', 'Europe/Berlin', VALUE_MASK, `tcp://a:${MASK}@c`]);
  assert.equal(maskEnvValue('DB_PASSWORD', 'x', exposed), 'x');
});

test("a target's own secrets are its long secret values that are no public word", () => {
  const env = Object.entries({
    DB_PASSWORD: 'long-enough',
    API_TOKEN: 'short',
    POSTGRES_PASSWORD: 'postgres',
    ADMIN_USER: 'wordpress',
    ADMIN_PASSWORD: 'wordpress',
    PASSWORD_FILE: '/run/secrets/db',
    DATABASE_URL: 'postgres://app:in%40the-url@db/app',
    GREETING: 'hello everyone',
  });
  assert.deepEqual(ownSecrets(env, ['postgres:16']), ['long-enough', 'in%40the-url', 'in@the-url']);
});

test('a mask is recognised in any form that it may come back in', () => {
  const encoded = ['', 'a', 'ab'].map((lead) => btoa(`${lead}${MASK}@db`));
  for (const value of [
    MASK,
    VALUE_MASK,
    '[redacted]',
    'a%5BREDACTED%5D',
    ...encoded,
    { a: [{ b: ['REDACTED'] }] },
    { [MASK]: 1 },
  ]) {
    assert.ok(containsMask(value), JSON.stringify(value));
  }
  for (const value of ['redacted', null, 3, { a: ['x'] }]) assert.equal(containsMask(value), false);
});
