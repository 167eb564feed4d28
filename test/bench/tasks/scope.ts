// Removes what was planted, also when the run is interrupted.
const open = new Set();

/** Stands in for a test's `t` in the helpers of test/support. `end` undoes last to first. */
export function scope() {
  const steps = [];
  async function undo() {
    while (steps.length > 0) {
      try {
        await steps.pop()();
      } catch (error) {
        console.log(`Not removed: ${error.message}`);
        process.exitCode = 1;
      }
    }
    open.delete(self);
  }
  let ending;
  const self = { after: (step) => steps.push(step), end: () => (ending ??= undo()) };
  open.add(self);
  return self;
}

/** Like Promise.all, but fails only when all have ended, so that nothing is planted after the removal. */
export async function allOf(work) {
  await Promise.allSettled(work);
  return Promise.all(work);
}

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    for (const each of [...open].reverse()) await each.end();
    process.exit(1);
  });
}
