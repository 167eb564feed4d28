/** Credentials within addresses. */
import { MASK } from './mask.ts';
import { isHarmless, isLongAndRandom } from './names.ts';

// A user may be a mail address, and a password may hold "@" and "/". Neither is in host:80/@name or image@sha256.
const URL_USER = /[^\s:/"'<>[?#,]{0,256}/;
const URL_PASSWORD = /(?!\d{1,5}[/?#,])(?:(?!:\/\/)[^\s"@]){1,4096}/;
const PAST_AN_AT = /@(?:[^\s"'@/,?]{0,256}|[^\s"'@/,?.:]{0,64}\/[^\s"'@,?]{0,64})/;
const URL_USERINFO = new RegExp(
  `(://)(${URL_USER.source})(?::(${URL_PASSWORD.source}(?:${PAST_AN_AT.source}){0,8}))?@(?!sha256:)(?=[\\w[$({/])`,
  'g',
);

/** The addresses of Shoutrrr and Apprise, which hold a token as their user, host or path. */
const NOTIFIER =
  /(?<![\w+.-])((?:gotifys?|discord|slack|telegram|tgram|pushover|pover|pushbullet|pbul|teams|msteams|mattermost|mmosts?|rocketchat|googlechat|gchat|ifttt|join|bark|opsgenie|pagerduty|ntfys?|zulip|twilio|mailgun|sendgrid|hassios?|apprises?|generic(?:\+https?)?):\/\/)(?![$[{<])[^\s"',<>]{4,}/g;

export function maskNotifiers(text: string): string {
  return text.includes('://') ? text.replace(NOTIFIER, `$1${MASK}`) : text;
}

/** Portainer quotes a repository's address, credentials and all, in its deploy errors. */
export function maskGitUrl(word: string): string {
  return /\.git\b/.test(word) ? maskUrls(word) : word;
}

/** Masks the password in each URL, and a token that stands in place of the user. */
export function maskUrls(text: string): string {
  if (!text.includes('@')) return text;
  return text.replace(URL_USERINFO, (match: string, lead: string, user: string, password: string | undefined) => {
    const random = isLongAndRandom(user) && !user.includes('@') && !isHarmless(user);
    if (password === 'x-oauth-basic' || (random && (password === undefined || user.length >= 32)))
      return `${lead}${MASK}@`;
    const isReference = password === undefined || (/^[$[{*]/.test(password) && isHarmless(password));
    return isReference ? match : `${lead}${user}:${MASK}@`;
  });
}

export function urlPasswords(text: string): string[] {
  return text.includes('@') ? [...text.matchAll(URL_USERINFO)].flatMap((match) => match[3] ?? []) : [];
}
