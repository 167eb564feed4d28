import { BlockList, isIP } from 'node:net';

const familyOf = (address: string): 'ipv4' | 'ipv6' => (address.includes(':') ? 'ipv6' : 'ipv4');

/** Tells whether an address is among `entries`, which are addresses and subnets. It throws for any other entry. */
export function addressMatcher(entries: readonly string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const [base = '', bits] of entries.map((entry) => entry.split('/'))) {
    if (bits === undefined) list.addAddress(base, familyOf(base));
    else list.addSubnet(base, Number.parseInt(bits, 10), familyOf(base));
  }
  return (address) => list.check(address, familyOf(address));
}

export function isAddressOrSubnet(text: string): boolean {
  const [, base = '', bits = '0'] = /^([^/]+)(?:\/(\d+))?$/.exec(text) ?? [];
  return isIP(base) > 0 && Number(bits) <= (isIP(base) === 6 ? 128 : 32);
}
