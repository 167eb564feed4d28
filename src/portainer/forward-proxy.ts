// Which proxy a request goes through, by the variables that curl reads.
import { ToolError } from '../base/errors.ts';
import { addressMatcher, isAddressOrSubnet } from '../base/subnets.ts';
import { type Config, commaList } from '../config.ts';

export interface ForwardProxy {
  /** The setting that named it. */
  readonly variable: string;
  /** With its login, so never for showing. */
  readonly url: URL;
}

export const describeProxy = ({ variable, url }: ForwardProxy): string => `the proxy ${url.host} (${variable})`;

export function proxyFor({ proxies }: Config, origin: string): ForwardProxy | undefined {
  const target = new URL(origin);
  const chosen = (target.protocol === 'https:' ? proxies.https : proxies.http) ?? proxies.all;
  if (!chosen || commaList(proxies.except?.value ?? '').some((entry) => names(entry, target))) return undefined;
  const { variable, value } = chosen;
  // Our SOCKS client always leaves names for the proxy to resolve.
  const address = value.includes('://') ? value.replace(/^socks5h:/i, 'socks5:') : `http://${value}`;
  if (!/^(https?|socks5):/i.test(address) || !URL.canParse(address))
    throw new ToolError(
      `${variable} is not the address of an HTTP, HTTPS or SOCKS5 proxy.`,
      `Write it as http://proxy.example.com:3128, with any login percent-encoded, or add ${target.hostname} to NO_PROXY.`,
    );
  return { variable, url: new URL(address) };
}

const bare = (host: string): string => host.toLowerCase().replace(/^\*?\.|\.$|[[\]]/g, '');

/** Whether an entry of NO_PROXY covers the target. A name is never resolved to see whether it lies in a subnet. */
function names(entry: string, { hostname, port, protocol }: URL): boolean {
  if (entry === '*') return true;
  const [, given = entry, onlyPort] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort && onlyPort !== (port || (protocol === 'https:' ? '443' : '80'))) return false;
  const [wanted, host] = [bare(given), bare(hostname)];
  if (isAddressOrSubnet(host)) return isAddressOrSubnet(wanted) && addressMatcher([wanted])(host);
  return host === wanted || host.endsWith(`.${wanted}`);
}
