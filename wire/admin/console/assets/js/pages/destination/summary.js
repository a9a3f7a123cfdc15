// A destination's stats and history, and what holds its deliveries up.
import { get, path } from '../../core/api.js';
import { h, patch } from '../../core/dom.js';
import { bytes, count, duration, unknown } from '../../core/format.js';
import { historyChart, liveCharts } from '../../ui/chart.js';
import { live } from '../../ui/live.js';
import { button, card, facts, notice, stat, when } from '../../ui/parts.js';
import { askToReset } from './actions.js';

/** Any other cause is a warning. @type {Record<string, string | undefined>} */
const tones = { flowing: 'good', empty: '', delayed: '', 'no-quorum': 'bad', stalled: 'bad' };

/** @param {import('../../core/router.js').Visit} visit @param {string} id @param {import('../../core/cluster.js').Sample[]} samples */
export function summaryTab({ signal, caller }, id, samples) {
  const current = h('div', { class: 'live' });
  const totals = h('div', { class: 'live' });
  return {
    open() {
      const why = live(signal, (s) => /** @type {Promise<Api['Why']>} */ (get(path`/destinations/${id}/why`, s)), ({ reasons }) => {
        const tone = tones[reasons[0].cause] ?? 'warn';
        const text = reasons.map((reason) => reason.text).join(' ');
        // The reasons are those of one instant, and a busy queue has one in most instants.
        if (tone !== 'bad' && samples.at(-1)?.acknowledged) return notice('good', h('b', {}, 'Messages are flowing. '), tone === 'warn' && `What sets the pace: ${text}`);
        return notice(tone, tone !== 'good' && h('b', {}, 'Why nothing is delivered: '), text);
      });
      const history = live(signal, (s) => /** @type {Promise<Api['History']>} */ (get(path`/destinations/${id}/history`, s)), ({ hours }) => historyChart(hours), 10_000);
      return [why.element, current, h('div', { class: 'columns' }, history.element, totals)];
    },
    /** @param {Api['Destination']} d */
    show(d) {
      if (!current.isConnected) return;
      patch(current, stats(d), liveCharts(samples));
      patch(totals, card('Totals', caller.admin && button('Reset', () => askToReset(d), { class: 'small' }), totalsOf(d)));
    },
  };
}

/** @param {Api['Destination']} d */
const stats = (d) => h('div', { class: 'stats' },
  stat('Ready', count(d.counts?.ready), `${bytes(d.counts?.bytes)} held in all`),
  stat('In process', count(d.counts?.in_process), 'not yet acknowledged'),
  stat('Scheduled', count(d.counts?.scheduled), 'not yet due'),
  d.outgoing > 0 && stat('Outgoing', count(d.outgoing), h('a', { href: '#/dead' }, 'wait for their target'), 'warn'),
  d.incoming > 0 && stat('Incoming', count(d.incoming), h('a', { href: '#/dead' }, 'wait to enter'), 'warn'),
  stat('Consumers', count(d.counts?.consumers), `${count(d.counts && d.receivers)} with credit`),
  stat('Oldest message', d.oldest_age_ms ? duration(d.oldest_age_ms) : unknown, d.last_message ? ['the last came ', when(d.last_message)] : d.counts && 'none has come'));

/** @param {Api['Destination']} d */
const totalsOf = ({ totals: t, duplicate_keys: keys, duplicate_keys_evicted: evicted }) => h('div', { class: 'totals' }, facts([
  ['In', count(t?.enqueued)], ['Acknowledged', count(t?.acknowledged)], ['Redelivered', count(t?.redelivered)], ['Expired', count(t?.expired)],
  ['Dead', count(t?.dead)], ['Dropped', count(t?.dropped)], ['Purged', count(t?.purged)], ['Moved', count(t?.moved)], ['Duplicates', count(t?.duplicates)],
  ['Duplicate keys', count(t && keys)], ['Keys forgotten early', evicted > 0 && count(evicted)],
]));
