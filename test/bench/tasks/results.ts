import { median, report } from '../measure.ts';

const callsIn = (calls) => calls.length;
const tokensIn = (calls) => calls.reduce((sum, { tokens }) => sum + tokens, 0);
const MEASURES = [
  { unit: 'calls', of: callsIn },
  { unit: 'tokens', of: tokensIn },
];

const total = (rows) => ({
  request: '**Total**',
  ours: rows.flatMap(({ ours }) => ours),
  official: rows[0].official && rows.flatMap(({ official }) => official),
});
const ratio = ({ ours, official }, of) => of(official) / of(ours);

/** A Markdown table by request, the totals, and how much those owe to one row or to looking up ids. */
export function printResults(rows, least) {
  const all = total(rows);
  const line = (cells) => console.log(`| ${cells.join(' | ')} |`);
  const headers = MEASURES.flatMap(({ unit }) =>
    all.official ? [`Our ${unit}`, `Official ${unit}`, 'Ratio'] : [`Our ${unit}`],
  );
  const figures = (row) =>
    MEASURES.flatMap(({ of }) =>
      row.official ? [of(row.ours), of(row.official), `${ratio(row, of).toFixed(1)}×`] : [of(row.ours)],
    );
  line(['Request', ...headers]);
  line(['---', ...headers.map(() => '--:')]);
  for (const row of [...rows, all]) line([row.request, ...figures(row)]);
  console.log();
  for (const { request, official, officialLacks } of rows)
    if (official && officialLacks) console.log(`The official server on "${request}": ${officialLacks}.`);

  for (const { unit, of } of MEASURES) {
    report(`${rows.length} requests, ours`, of(all.ours), unit);
    if (!all.official) continue;
    const fewer = `× fewer ${unit}`;
    report(`${rows.length} requests, official`, of(all.official), unit);
    report('in total', ratio(all, of), fewer, { least: least[unit].total });
    report('median request', median(rows.map((row) => ratio(row, of))), fewer, { least: least[unit].median });
    const [dearest, ...rest] = rows.toSorted((a, b) => of(b.official) - of(a.official));
    if (rest.length > 0) report(`without "${dearest.request}"`, ratio(total(rest), of), fewer);
    const official = all.official.filter(({ isLookup }) => !isLookup);
    report("if the environment's id were known", ratio({ ...all, official }, of), fewer);
  }
}
