// The cluster at a glance.
import { get } from '../../core/api.js';
import { cluster, isPartial, missingStats, watchCluster } from '../../core/cluster.js';
import { h, patch } from '../../core/dom.js';
import { bytes, clock, count, plural, rate, unknown } from '../../core/format.js';
import { liveCharts } from '../../ui/chart.js';
import { live } from '../../ui/live.js';
import { card, empty, failure, heading, loading, partial, stat } from '../../ui/parts.js';
import { table } from '../../ui/table.js';
import { destinationColumns } from '../destinations.js';
import { clusterMap } from './map.js';

const deepestShown = 5;

/** @param {import('../../core/router.js').Visit} visit */
export function overviewPage({ signal, caller }) {
  const top = h('div', { class: 'live' });
  watchCluster(signal, () => {
    const { overview, error, samples } = cluster;
    if (!overview) return patch(top, error ? failure(error) : loading());
    const { status } = overview;
    patch(top,
      heading('Overview', [
        `${count(status.nodes.filter((node) => node.alive).length)} of ${plural(status.nodes.length, 'node')} up`,
        plural(status.partitions.length, 'partition'), plural(overview.queues, 'queue'), plural(overview.topics, 'topic'),
      ].join(' · ')),
      stats(overview), liveCharts(samples),
      h('div', { class: 'columns uneven' }, clusterMap(status, caller.admin), happenings()),
      status.ready && partial(missingStats(overview)));
  });
  const deepest = live(signal,
    (s) => /** @type {Promise<Page<Api['Destination']>>} */ (get('/destinations', s, { sort: 'depth', limit: deepestShown })),
    (page) => {
      const held = page.items.filter((d) => d.depth > 0);
      return held.length > 0 && card('Deepest destinations', h('a', { href: '#/destinations?sort=depth' }, 'See all'), table(destinationColumns, held, (d) => d.id));
    });
  return [top, deepest.element];
}

/** @param {Api['Overview']} overview */
function stats(overview) {
  const { counts, totals, rates, dead_messages: dead } = overview;
  /** A sum that lacks a part is only a lower bound. @param {number | undefined} n @param {typeof count} format */
  const sum = (n, format = count) => (!isPartial(overview) ? format(n) : n ? `≥ ${format(n)}` : unknown);
  const idle = !isPartial(overview) && overview.queues + overview.subscriptions === 0 ? 0 : undefined;
  return h('div', { class: 'stats', 'data-key': 'stats' },
    stat('In, a second', sum(rates?.enqueued ?? idle, rate), `${sum(totals.enqueued)} in all`),
    stat('Out, a second', sum(rates?.acknowledged ?? idle, rate), `${sum(totals.acknowledged)} in all`),
    stat('Depth', sum(counts.ready + counts.in_process + counts.scheduled), sum(counts.bytes, (n) => bytes(n ?? 0))),
    stat('Consumers', sum(counts.consumers), plural(overview.connections, 'connection')),
    overview.in_transfer > 0 && stat('In transfer', sum(overview.in_transfer), h('a', { href: '#/dead' }, 'See where'), 'warn'),
    stat('Dead messages', sum(dead), dead ? h('a', { href: '#/dead' }, 'See why') : 'in mq.sys.dmq', dead ? 'warn' : ''));
}

const happenings = () => card('Events', null, cluster.happenings.length
  ? h('ol', { class: 'happenings', tabindex: 0, 'aria-label': 'Events' },
    cluster.happenings.map(({ time, tone, text }) => h('li', {}, h('span', { class: `dot ${tone}` }, text), h('time', {}, clock(time)))))
  : empty('All quiet', 'Changes of nodes, leaders and replicas appear here while the console is open.'));
