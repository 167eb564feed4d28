import { setTimeout as delay } from 'node:timers/promises';

/** Retries `check` until it stops throwing, and returns its value. */
export async function eventually(check, seconds = 60) {
  const end = Date.now() + seconds * 1000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
      await delay(300);
    }
  }
}
