// The moved, redriven and dead messages that wait for their target.
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { destinationLink } from '../core/router.js';
import { ask } from '../ui/dialog.js';
import { live } from '../ui/live.js';
import { badge, button, card, detail, partial } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { cancelJob, jobReport } from './destination/jobs.js';

/** @typedef {Api['PendingTransfer']} Transfer */

/** It shows nothing while none waits. @param {import('../core/router.js').Visit} visit */
export const transfersCard = ({ signal, caller }) => live(signal,
  (s) => /** @type {Promise<Page<Transfer>>} */ (get('/transfers', s)),
  ({ items, total, warnings }) => [partial(warnings), items.length > 0 && card('In transfer',
    detail(items.length === total ? 'They wait until their target takes them' : `The first ${count(items.length)} of ${count(total)}`),
    table([
      ['From', (t) => [h('a', { href: destinationLink(t.origin_id) }, t.origin), t.origin_subscription && detail(t.origin_subscription)]],
      ['To', (t) => [h('a', { href: destinationLink(t.target) }, t.target), t.target_subscription && detail(t.target_subscription)], 'wide'],
      ['Reason', (t) => badge(t.reason)],
      ['Messages', (t) => count(t.messages), 'number'],
      ['Actions', (t) => caller.admin && t.job && button('Take back', () => askToTakeBack(t, t.job ?? ''), { class: 'small' }), 'buttons'],
    ], items, (t) => [t.origin_id, t.target, t.target_subscription, t.reason, t.job].join(' ')))]).element;

/** @param {Transfer} t @param {string} job */
const askToTakeBack = (t, job) => ask({
  title: `Cancel this ${t.reason === 'moved' ? 'move' : 'redrive'}?`,
  text: `All its messages that have not arrived return to their old places in ${t.origin}.`,
  verb: 'Take back',
  action: async () => jobReport(t.reason === 'moved' ? 'Moved' : 'Redrove', await cancelJob(t.origin_id, job)),
});
