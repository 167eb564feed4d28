// Within `quickly`, a sleep moves that run's own clock instead of waiting. Timers, such as a call's deadline, stay real.
import { AsyncLocalStorage } from 'node:async_hooks';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';

const clocks = new AsyncLocalStorage();
const [realNow, realSleep] = [Date.now, timers.setTimeout];

Date.now = () => realNow() + (clocks.getStore()?.ahead ?? 0);
timers.setTimeout = async (ms, value, options) => {
  const clock = clocks.getStore();
  if (!clock) return realSleep(ms, value, options);
  // Sleeps that run side by side take as long as the longest.
  const until = clock.ahead + ms;
  await timers.setImmediate(undefined, options);
  clock.ahead = Math.max(clock.ahead, until);
  return value;
};
syncBuiltinESMExports();

export const quickly = (run) => clocks.run({ ahead: 0 }, run);
