import assert from 'node:assert/strict';
import { test } from 'node:test';
import { frameReader, framesText } from '../../src/portainer/docker/frames.ts';
import { frame } from '../support/docker-routes.ts';

test('a framed stream reads the same however it is cut into chunks', () => {
  const stream = Buffer.concat([frame(1, 'first'), frame(2, 'error'), frame(1, ''), frame(1, 'second part')]);
  for (let size = 1; size <= stream.length; size++) {
    const read = frameReader();
    const starts = Array.from({ length: Math.ceil(stream.length / size) }, (_, index) => index * size);
    const frames = starts.flatMap((start) => read(stream.subarray(start, start + size)));
    const textOf = (isStderr) => framesText(frames.filter((each) => each.isStderr === isStderr));
    assert.deepEqual([textOf(false), textOf(true)], ['firstsecond part', 'error']);
  }
});
