// A part of a page that loads itself, and says when it is loading, has failed or is out of date.
import { ApiError } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { clock } from '../core/format.js';
import { poll } from '../core/poll.js';
import { button, failure, loading, notice, reasonOf } from './parts.js';

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(answer: T) => import('../core/dom.js').Content} show
 * @param {number} every is as for poll.
 */
export function live(signal, load, show, every = 2000) {
  const element = h('div', { class: 'live', 'aria-busy': true }, loading());
  /** @type {{answer: T, time: number} | undefined} */
  let latest;
  const refresh = poll({
    signal, every, load,
    loaded(answer) {
      latest = { answer, time: Date.now() };
      element.ariaBusy = 'false';
      patch(element, show(answer));
    },
    failed(error) {
      if (error instanceof ApiError && error.refused) latest = undefined;
      element.ariaBusy = 'false';
      if (latest) patch(element, notice('warn', `${reasonOf(error)} This is how it was at ${clock(latest.time)}.`), show(latest.answer));
      else patch(element, failure(error, button('Try again', reload)));
    },
  });
  /** Loads something else: what is shown no longer stands in for an answer. */
  function reload() {
    latest = undefined;
    element.ariaBusy = 'true';
    refresh();
  }
  return { element, reload };
}
