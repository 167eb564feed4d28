/** Passwords that no name of their own announces: they follow a user, or have their place in a command or a line. */
import { MASK } from './mask.ts';
import { isHarmless } from './names.ts';

/** A user, then a colon. What follows is a password unless it is a port, a group, a path or a digest. */
const USER = /[\w.@+-]{1,64}:(?![\d.]{1,8}(?![\w!#$%^&*-])|\/|\$[A-Z{(]|sha256)/.source;
const WORD = /[^\s"',;]{3,200}/.source;
const OPTIONS = /(?: -[\w-]{1,30}){0,6}/.source;

/** A cheap test for the text, then the pattern, with one group for the lead-in that stays and one for the password. */
const RULES: readonly (readonly [hint: RegExp, pattern: RegExp])[] = [
  // user:password, after a word that says it is a login
  [
    /(?:auth|login|creds|credentials|userpass|userpwd|userinfo)["']?[ =:]/i,
    new RegExp(
      `((?:(?:stats|basic|proxy|http)[ _-]?auth|\\b(?:auth|login|creds|credentials)(?==|["']?: )|userpass|userpwd|userinfo)["']?(?:[ =]|: | = )["']?${USER})(${WORD})(?=["';]|\\r?$| -)`,
      'gim',
    ),
  ],
  // The same as a whole line of a file, and as Postfix lists it after a relay.
  [
    /^users? ?=|^\[?[\w.-]+\]?(?::\d+)?[ \t]+\S+:/m,
    new RegExp(
      `^((?:users? ?= ?|\\[[\\w.-]{4,100}\\]:\\d{2,4}[ \\t]{1,40})${USER})((?=\\S*[^a-z\\s-])${WORD})(?=\\r?$)`,
      'gm',
    ),
  ],
  [/chpasswd/, new RegExp(`(\\becho ["']?${USER})(${WORD})(?=["']? ?\\| ?(?:sudo )?chpasswd)`, 'g')],
  // user:password@host without a scheme, and Oracle's user/password@host
  [
    /@/,
    /((?<![^\s"'=>])(?!mailto:|sips?:|xmpp:|acct:|npm:|user:|from:|to:)[\w.-]{1,64}:)((?=[^\s@]{0,64}[A-Za-z])[^\s@:/"'<[$][^\s@:/"']{3,64})(?=@(?!sha\d)[\w-]{1,63}(?:\.[a-z]|:\d))/g,
  ],
  [
    /sqlplus|expdp|impdp|rman|oracle:/,
    /((?:\b(?:sqlplus|expdp|impdp|rman)(?: -\w{1,9}){0,4} (?:target )?|jdbc:oracle:\w{1,9}:)\w{1,64}\/)([^\s@]{1,64})/g,
  ],
  // A scheme that says the password is in the clear
  [/\{(?:PLAIN|CLEAR|noop)/, /(\{(?:PLAIN|CLEARTEXT|noop)\})([^\s:"']+)/g],
  // SQL
  [/PASSWORD|password/, /(\b(?:SET PASSWORD(?: FOR \S{1,100})? ?= ?|PASSWORD ?\( ?)')([^'\n]{1,256})/gi],
  [/IDENTIFIED BY|identified by/, /(\bIDENTIFIED BY "?)([^\s"';]{3,256})(?=["; ]*(?:;|\r?$))/gim],
  // The last argument of a command that adds a user
  [
    /htpasswd|mosquitto_passwd/,
    new RegExp(
      `(\\b(?:htpasswd|mosquitto_passwd)(?=${OPTIONS} -\\w{0,4}b)${OPTIONS}(?: \\d{1,2})?(?: [^\\s|;&>-][^\\s|;&>]{0,200}){1,2} ["']?)([^\\s"'|;&>)]+)(?=["']? ?(?:\\r?$|[|;&>)]))`,
      'gm',
    ),
  ],
  [
    /rabbitmqctl|mc (?:alias|admin)/,
    /(\b(?:rabbitmqctl (?:add_user|change_password) \S{1,64}|mc (?:alias set \S{1,64} \S{1,200}|admin user add \S{1,64}) \S{1,64}) ["']?)([^\s"';]+)/g,
  ],
  // A telling word, then a user, a level or a name, then the password: Redis, its Sentinel, and Cisco's IOS
  [
    /AUTH |auth-pass |community |^(?:enable|username) /m,
    /((?:(?:^|> )AUTH (?:\w{1,64} )?(?=\S*[^A-Za-z\s]\S*\r?$)|\bauth-pass \S{1,64} |\bsnmp-server community |^(?:enable|username \S{1,64})(?: privilege \d{1,2})? (?:secret|password) (?:\d |(?=\S*[^A-Za-z\s]\S*\r?$)))"?)([^\s"]{4,200})/gm,
  ],
  // Codes that let someone in
  [
    / code/i,
    /(\b(?:recovery|backup|setup|invite|pairing|activation) code(?: is)?:? {1,20})((?=[A-Za-z-]{0,40}\d)[A-Za-z\d-]{6,64})/gi,
  ],
  // Columns: NUT's monitors, SNMP's users, PPP's secrets, and Kafka's JAAS users
  [/MONITOR /, /^([ \t]{0,40}MONITOR \S{1,100} \d \S{1,64} "?)([^\s"]+)/gm],
  [/createUser /, /((?<=createUser \S{1,64} (?:\S{1,200} ){0,3})(?:MD5|SHA(?:-\d{3})?|AES\d{0,3}|DES) "?)([^\s"]+)/g],
  [
    /[ \t]\*\r?$/m,
    /^("?[\w.@-]{1,64}"?[ \t]{1,40}(?:\*|"?(?:l2tpd|pptpd)"?)[ \t]{1,40}"?)([^\s"*]{4,100})(?="?[ \t]{1,40}\*\r?$)/gm,
  ],
  // PgBouncer's list of users
  [/" "/, /^("[\w.@-]{1,64}" ")((?=[^"\n]*\d)[^\s"]{6,200})(?="[ \t]*(?:;.*)?\r?$)/gm],
  [/LoginModule/, /(\buser_\w{1,64}=")([^"\n]+)/g],
];

export function maskLogins(text: string): string {
  // Each rule needs at least two words, or a user and a host.
  if (!/[ =@{]/.test(text)) return text;
  const mask = (match: string, lead: string, password: string): string =>
    isHarmless(password) || password.startsWith(MASK) ? match : lead + MASK;
  return RULES.reduce((masked, [hint, pattern]) => (hint.test(masked) ? masked.replace(pattern, mask) : masked), text);
}
