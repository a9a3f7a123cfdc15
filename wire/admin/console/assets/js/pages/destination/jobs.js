// Purges, moves and redrives. Each shows a count first, takes exactly the messages of that count, and can be cancelled.
/** @import { Content } from '../../core/dom.js' */
/** @import { Report } from '../../ui/dialog.js' */
import { change, get, getPatiently, path } from '../../core/api.js';
import { h, patch } from '../../core/dom.js';
import { count, destinationName, plural } from '../../core/format.js';
import { ask } from '../../ui/dialog.js';
import { field, input } from '../../ui/fields.js';
import { notice, reasonOf } from '../../ui/parts.js';

const typingPause = 250;
const progressMillis = 1000;

const words = {
  purge: { verb: 'Purge', done: 'Purged' },
  move: { verb: 'Move', done: 'Moved' },
  redrive: { verb: 'Redrive', done: 'Redrove' },
};

/** @param {string} done is such as "Moved". @param {Api['Affected']} a @param {string} where @returns {Report} */
export function jobReport(done, a, where = '') {
  const rest = [
    a.waiting > 0 && `Waiting for the target: ${count(a.waiting)}.`,
    a.returned > 0 && `Took back ${count(a.returned)} that had not arrived${a.cancelled ? '' : ' when the target was deleted'}.`,
    a.skipped > 0 && `Left ${count(a.skipped)} with no origin to return to.`,
  ].filter(Boolean);
  const text = [a.cancelled && 'Cancelled.', `${done} ${plural(a.messages, 'message')}${where}.`, ...rest].filter(Boolean).join(' ');
  return { tone: a.cancelled || rest.length > 0 ? 'warn' : 'good', text };
}

/** @param {string} id @param {string} job @returns {Promise<Api['Affected']>} */
export const cancelJob = (id, job) => change('POST', path`/destinations/${id}/jobs/${job}/cancel`);

/**
 * @param {object} question
 * @param {string} question.id is the destination to take from.
 * @param {keyof typeof words} question.action
 * @param {string} question.title
 * @param {(size: string) => string} question.effect says what happens to so many messages.
 * @param {string | undefined} question.selector
 * @param {boolean} [question.editable] lets the user change the selector.
 * @param {HTMLInputElement} [question.to] names the target of a move.
 */
export function askForJob({ id, action, title, effect, selector = '', editable, to }) {
  const filter = input('selector', { value: selector, class: 'code', placeholder: 'All messages', oninput: () => recount(typingPause) });
  const status = h('div', { class: 'count', 'aria-live': 'polite' });
  /** What the dialog shows now. @type {(Api['Counted'] & {selector: string}) | undefined} */
  let shown;
  /** @type {Promise<Api['Affected']> | undefined} */
  let cancelled;
  let counting = new AbortController();

  /** Nothing can be confirmed until the count for the present selector is on show. @param {number} pause */
  function recount(pause) {
    counting.abort();
    const { signal } = (counting = new AbortController());
    shown = undefined;
    submit.disabled = true;
    patch(status, h('p', {}, 'Counting…'));
    setTimeout(async () => {
      const chosen = filter.value;
      try {
        /** @type {Api['Counted']} */
        const counted = await getPatiently(path`/destinations/${id}/count`, signal, { action, selector: chosen });
        if (signal.aborted) return;
        shown = { ...counted, selector: chosen };
        submit.disabled = counted.messages === 0;
        patch(status, describe(counted, effect));
      } catch (error) {
        if (!signal.aborted) patch(status, notice('bad', reasonOf(error)));
      }
    }, pause);
  }

  async function run() {
    if (!shown) throw new Error('The messages are still being counted.');
    const counted = shown;
    const target = to?.value.trim().replace(/^queue:/, '');
    const report = (/** @type {Api['Affected']} */ a) => jobReport(words[action].done, a, target ? ` to ${target}` : '');
    const running = new AbortController();
    const timer = setInterval(() => /** @type {Promise<Api['Affected']>} */ (get(path`/destinations/${id}/jobs/${counted.job}`, running.signal)).then(
      (a) => running.signal.aborted || patch(status, notice('', `So far: ${report(a).text}`)),
      () => {}, // the action's own answer tells of any failure
    ), progressMillis);
    filter.readOnly = true;
    try {
      /** @type {Api['Affected']} */
      const answer = await change('POST', path`/destinations/${id}/${action}`, { selector: counted.selector, token: counted.token, to: to && `queue:${target}` });
      // The answer may be from just before the cancel.
      return report({ ...answer, ...await cancelled?.catch(() => answer), skipped: answer.skipped });
    } finally {
      clearInterval(timer);
      running.abort();
      filter.readOnly = false;
      patch(status, describe(counted, effect));
    }
  }

  const { dialog, submit } = ask({
    title,
    fields: [to && field('To the queue', to, 'It must exist.'), editable && field('Only those that match', filter), status],
    verb: words[action].verb,
    destroys: action === 'purge',
    action: run,
    stop: () => (cancelled = shown && cancelJob(id, shown.job)),
  });
  dialog.addEventListener('close', () => counting.abort());
  recount(0);
}

/** @param {Api['Counted']} counted @param {(size: string) => string} effect @returns {Content} */
const describe = ({ messages, skipped }, effect) => [
  h('p', {}, messages > 0 ? [h('b', {}, effect(plural(messages, 'message'))), ' Those in process, and any that arrive from now on, stay.'] : 'There is no message to take.'),
  skipped > 0 && notice('warn', `It leaves ${plural(skipped, 'message')} whose queue or subscription no longer exists.`),
];

/** @param {Api['Destination']} d @param {string | undefined} selector */
export const askToPurge = (d, selector) => askForJob({
  id: d.id, action: 'purge', title: `Purge ${destinationName(d)}?`, effect: (size) => `This deletes ${size} for good.`, selector, editable: true,
});

/** @param {Api['Destination']} d @param {string | undefined} selector */
export const askToMove = (d, selector) => askForJob({
  id: d.id, action: 'move', title: `Move messages from ${destinationName(d)}`, effect: (size) => `This moves ${size}.`, selector, editable: true,
  to: input('to', { required: true }),
});
