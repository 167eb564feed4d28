/** `compute`, run once for each key. With a node as key, what an anchor holds is worked on once for all its users. */
export function remembering<Key, Result>(compute: (key: Key) => Result): (key: Key) => Result {
  const known = new Map<Key, Result>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Result;
  };
}
