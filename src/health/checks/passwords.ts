import { databaseOf, loginsOf, programOf } from '../../model/databases.ts';
import { secrecyOf } from '../../secrets/names.ts';
import { addressesIn } from './addresses.ts';
import type { Party } from './parties.ts';

const WELL_KNOWN =
  /^(pass(w[o0]rd)?|admin|root|secret|change_?-?(me|this|it)|example|test|default|guest|user|qwerty|letmein|postgres|mysql|mariadb|mongo|redis|minioadmin|my-?secret-?(pw|password)|mypassword|root_?password|supersecret|)(1|12|123|1234|12345|123456|12345678)?!?$/i;

/** The variables that hold a password of its own which is empty, well known, or one of its `names`. */
export function guessablePasswords(
  { image, ports, variables, command }: Pick<Party, 'image' | 'ports' | 'variables' | 'command'>,
  names: readonly (string | undefined)[],
): string[] {
  const database = databaseOf(image, ports);
  // The password for another service is that one's risk.
  const foreign = new Set(addressesIn(variables).map(({ passwordVariable }) => passwordVariable));
  const logins = database ? loginsOf(database, variables, command) : [];
  const isGuessable = (value: string, user?: string): boolean =>
    WELL_KNOWN.test(value) || [user, ...names, programOf(image)].includes(value);
  return variables.flatMap(([name, value]) => {
    const user = logins.find(({ variable }) => variable === name)?.user;
    const isOwn = secrecyOf(name) === 'password' && !foreign.has(name) && !/^(yes|no|true|false|[01])$/i.test(value);
    return isOwn && (value ? isGuessable(value, user) : /ADMIN|ROOT|^(WEB)?PASSWORD$/.test(name) && !database)
      ? name
      : [];
  });
}
