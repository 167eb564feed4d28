/** Masks strings that look generated, unless their form or the word before them shows an id, a digest or a name. */
import { MASK, matchAt } from './mask.ts';
import { remembered, secrecyOf, wordsOf } from './names.ts';
import { hasBothCases, roughness } from './shapes.ts';

const SHORTEST = 16;
const SHORTEST_IN_ONE_CASE = 20;
const LEAST_ROUGHNESS = 8;
/** Padding and patterns use fewer different characters. */
const LEAST_VARIETY = 10;

/** A public PEM block, to pass over whole, or a run of base64's characters with a capital, a long word or a UUID. */
const CANDIDATE =
  /-----BEGIN (?:[A-Z0-9]{1,12} ){0,2}(?:CERTIFICATE|PUBLIC KEY|REQUEST|PARAMETERS|CRL)(?: BLOCK)?-----(?:[^-]|-(?!----)){0,20000}-----END|(?<![\w+/-])(?=[\w+/-]{16})(?=[a-z\d+/_-]*[A-Z]|[\w+/-]*?(?<![a-z\d])[a-z\d]{20}|[\da-f]{8}-)[\w+/-]{16,}(?:={1,2}(?![\w"'$/[{(]\w))?/g;
const PIECE = /[A-Za-z\d]{3,}/g;
/** What a password manager makes: a whole value, with symbols in it. */
const WITH_SYMBOLS =
  /(?<![^\s"'=:>])(?=[\w!@#$%^&*+-]{12})(?=[\w+-]{0,40}[!@#$%^&*])[\w!@#$%^&*+-]{12,64}(?![^\s"',;<])/g;
const SYMBOL_AMID_WORD = /[!#$%^&*](?:[\w!@#$%^&*+-]{6}|(?<=[\w!@#$%^&*+-]{7}))/;

const HEX = /^(?:0x)?(?:[\da-f]+|[\dA-F]+)$/;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;
/** Swarm's ids and ULIDs. */
const KNOWN_ID = /^(?:[\da-z]{25}|0[\dA-HJKMNP-TV-Z]{25})$/;
/** A trace header, an SSH or age public key, a certificate in DER, a package's integrity, a picture, and a typed id. */
const PUBLIC_FORM =
  /^(?:00-[\da-f]{32}-|AAAA(?:B3Nza|C3Nza|E2Vj)|age1[a-z\d]{58}$|MII[\w+/]{3}CC[\w+/]{3}gAwIBAg|MIIBIjANBg|MFkwEwYH|sha\d{1,3}-|iVBORw0K|(?:cus|ch|pi|sub|evt|req|msg|usr|org)_[A-Za-z\d]+$)/;
const FILE_ROOT = /^\/(?:var|tmp|usr|etc|proc|sys|run|dev|home|opt|mnt|srv|data|config|lib|nix|root|volume\d)\//;
const EXTENSION_OR_DOMAIN = /\.[a-z][a-z\d]{1,11}(?![\w-])/y;
/** As md5sum prints it. */
const FILE_NAME_FOLLOWS = / [ *][\w./-]/y;

const ID_WORD = new Set(
  `id ids identity uid uuid guid cid oid digest digests hash sha md checksum sum crc etag integrity h commit revision rev version
  fingerprint thumbprint serial trace traceid traceparent span spanid request requestid req correlation ray txid tx name
  names hostname host pubkey cert certificate certificates crt ca bundle subject issuer continue cursor image layer
  container containers volume volumes network networks node nodes task tasks pod pods service services sandbox job jobs
  build tag ref branch boundary accept nonce mirror file files path items users assets videos images blobs chunk block static`.split(
    /\s+/,
  ),
);

const namesPublicThing = remembered((name) => {
  const words = wordsOf(name);
  return ID_WORD.has(words.at(-1) ?? '') || words.includes('public') || words.includes('checksum');
});

/** The word before a place on its line, and what stands between them. */
const LEAD = /(?<=(?:^|[^\w.-])([\w.-]{0,80}[A-Za-z\d])((?: is| was|: W(?=\/))?[ \t"'\\=:>[(<#/_,-]{1,12}))/y;
const LINE_START = /(?<=(?:^|\n)[ \t]{0,80})/y;
const LINE_END = /[ \t]{0,80}(?:$|[\r\n])/y;

/** `key` is the field whose value `text` is, if any. */
export function maskGenerated(text: string, key = ''): string {
  if (text.length < 12) return text;
  const masked = text.replace(CANDIDATE, (run: string, at: number) =>
    run.startsWith('-----BEGIN') ? run : maskRun(run, new Place(text, at, key)),
  );
  if (!SYMBOL_AMID_WORD.test(masked)) return masked;
  return masked.replace(WITH_SYMBOLS, (word: string, at: number) =>
    isPassword(word) && !namesPublicThing(new Place(masked, at, key).lead(0).name) ? MASK : word,
  );
}

class Place {
  constructor(
    readonly text: string,
    readonly at: number,
    private readonly key: string,
  ) {}

  lead(offset: number): { name: string; between: string } {
    if (this.at + offset === 0) return { name: this.key, between: '' };
    LEAD.lastIndex = this.at + offset;
    const [, name = '', between = ''] = LEAD.exec(this.text) ?? [];
    return { name, between };
  }

  has(pattern: RegExp, offset: number): boolean {
    return matchAt(pattern, this.text, this.at + offset) !== undefined;
  }
}

function isPassword(word: string): boolean {
  if (!hasBothCases(word) || !/\d/.test(word) || /%[\dA-F]{2}.*%[\dA-F]{2}|^\$|\$\$|@[\da-f]+$/.test(word))
    return false;
  return roughness(word) >= Math.max(LEAST_ROUGHNESS, word.length * 0.6);
}

function maskRun(run: string, place: Place): string {
  // In sha256%3A…, the escape is no part of what follows.
  if (hasIdForm(place.text[place.at - 1] === '%' ? run.slice(2) : run)) {
    if (place.at === 0) return run;
    const { name, between } = place.lead(0);
    return /^(?: is| was)?[ :]+$/.test(between) && secrecyOf(name) && !namesPublicThing(name) ? MASK : run;
  }
  if (!run.includes('/') && namesPublicThing(place.lead(0).name)) return run;
  const span = generatedSpan(run, place);
  if (!span || PUBLIC_FORM.test(run) || isEncodedCertificate(run) || FILE_ROOT.test(run)) return run;
  const isPath = run.startsWith('/') || /[.:~]/.test(place.text.charAt(place.at - 1)) || /^[a-z]{3,}\//.test(run);
  const start = isPath ? run.lastIndexOf('/', span[0]) + 1 : 0;
  const end = isPath && run.includes('/', span[1]) ? run.indexOf('/', span[1]) : run.length;
  // A word that leads up to it says what it is only if it is spelled as one.
  const offsets = /[-_/][a-z]{3,}[-_]$|^[a-z]{3,}[-_]$/.test(run.slice(0, span[0])) ? [start, span[0]] : [start];
  if (offsets.some((offset) => namesPublicThing(place.lead(offset).name))) return run;
  const isFileOrHost = end === run.length && place.has(EXTENSION_OR_DOMAIN, end);
  return isFileOrHost ? run : run.slice(0, start) + MASK + run.slice(end);
}

/** A UUID, a git commit or a SHA-256. These are secrets only where a word says so. */
function hasIdForm(run: string): boolean {
  return run.length === 36 ? UUID.test(run) : (run.length === 40 || run.length === 64) && HEX.test(run);
}

/** From the first to the last piece that spells nothing, if together they are enough for a secret. */
function generatedSpan(run: string, place: Place): [number, number] | undefined {
  let span: [number, number] | undefined;
  let [length, rough] = [0, 0];
  for (let match = PIECE.exec(run); match; match = PIECE.exec(run)) {
    const { 0: piece, index } = match;
    const found = roughnessOfPiece(piece, place, index);
    if (found < 2) continue;
    span = [span?.[0] ?? index, index + piece.length];
    length += piece.length + 1;
    rough += found;
  }
  return length > SHORTEST && rough >= LEAST_ROUGHNESS && new Set(run.slice(0, 200)).size >= LEAST_VARIETY
    ? span
    : undefined;
}

function roughnessOfPiece(piece: string, place: Place, offset: number): number {
  if (piece.length < SHORTEST_IN_ONE_CASE) return hasBothCases(piece) ? roughness(piece) : 0;
  if (HEX.test(piece)) return isHexKey(piece, place, offset) ? piece.length : 0;
  // The kubelet writes ids straight after a word.
  return KNOWN_ID.test(piece) || /^pod[\da-f]+$/.test(piece) ? 0 : roughness(piece);
}

/** Amid a line of a log, hexadecimal is an id. It is a key where it is assigned, announced, or alone on its line. */
function isHexKey(hex: string, place: Place, offset: number): boolean {
  const end = offset + hex.length;
  if (hex.length < 32 || hasIdForm(hex) || /^0x|^\d+$/.test(hex) || place.has(FILE_NAME_FOLLOWS, end)) return false;
  if (place.has(LINE_START, offset)) return place.has(LINE_END, end);
  const { name, between } = place.lead(offset);
  const isAssigned = /[A-Za-z]/.test(name) && /[=:>/][ "'\\]*$/.test(between);
  const isListed = name === '' && place.has(/["']?,?[ \t]*(?:$|[\r\n])/y, end) && place.has(/(?<=[ "'])/y, offset);
  return isAssigned || isListed || secrecyOf(name) !== undefined;
}

/** A bundle may hold a key after its certificate. */
function isEncodedCertificate(run: string): boolean {
  return run.startsWith('LS0tLS1CRUdJTiBDRVJUSUZJQ0FUR') && !Buffer.from(run, 'base64').includes('PRIVATE KEY');
}
