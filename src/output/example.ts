import { isRecord } from '../base/json.ts';

const quoted = (key: string): string => (/^[a-z_]\w*$/i.test(key) ? key : JSON.stringify(key));

/** A `select` that works on this very data and makes it smaller. */
export function selectExample(value: unknown): string {
  if (Array.isArray(value)) return isRecord(value[0]) ? `[].${fewFields(value[0])}` : '[:10]';
  if (!isRecord(value)) return '@';
  const list = Object.entries(value).find(([, each]) => Array.isArray(each) && each.length > 1 && isRecord(each[0]));
  return list ? quoted(list[0]) + selectExample(list[1]) : fewFields(value);
}

function fewFields(sample: Record<string, unknown>): string {
  if (isRecord(sample.metadata)) return '{name:metadata.name,namespace:metadata.namespace}';
  const keys = Object.keys(sample);
  const telling = keys.filter((key) => /^(names?|state|status|image)$/i.test(key));
  const chosen = [...new Set([...telling, ...keys.filter((key) => typeof sample[key] !== 'object'), ...keys])].slice(
    0,
    2,
  );
  return chosen.length > 0 ? `{${chosen.map((key) => `${quoted(key)}:${quoted(key)}`).join(',')}}` : '@';
}
