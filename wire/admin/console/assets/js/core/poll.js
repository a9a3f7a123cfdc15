// Asks again and again, one request at a time, and not while the tab is hidden.
import { apiEvents } from './api.js';

const retryAfter = 2000;

/**
 * @template T
 * @param {object} job
 * @param {AbortSignal} job.signal ends it.
 * @param {number} job.every is the pause in milliseconds. With 0 it loads again only after a failure or a change.
 * @param {(signal: AbortSignal) => Promise<T>} job.load
 * @param {(answer: T) => void} job.loaded
 * @param {(error: unknown) => void} job.failed
 * @returns {() => void} loads at once, and drops the answer to any earlier request.
 */
export function poll({ signal, every, load, loaded, failed }) {
  let round = new AbortController();
  let timer = 0;
  let due = false;

  async function run() {
    round.abort();
    clearTimeout(timer);
    due = false;
    round = new AbortController();
    const current = AbortSignal.any([signal, round.signal]);
    if (current.aborted) return;
    const outcome = await load(current).then((answer) => ({ answer }), (error) => ({ error }));
    if (current.aborted) return;
    const pause = 'error' in outcome && !outcome.error?.refused ? retryAfter : every;
    if (pause) timer = setTimeout(() => (document.hidden ? (due = true) : run()), pause);
    if ('error' in outcome) failed(outcome.error);
    else loaded(outcome.answer);
  }

  document.addEventListener('visibilitychange', () => due && run(), { signal });
  apiEvents.addEventListener('changed', run, { signal });
  run();
  return run;
}
