// The bridges that the settings push_to and pull_from make.
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { destinationLink } from '../core/router.js';
import { badge, code, detail, empty, heading, when } from '../ui/parts.js';
import { searchableTable } from '../ui/search.js';

/** @type {Record<string, string | undefined>} */
const tones = { running: 'good', stalled: 'bad', retrying: 'bad', stopping: 'warn' };

/** @param {import('../core/router.js').Visit} visit */
export const bridgesPage = (visit) => [
  heading('Bridges', 'Messages on their way to and from other destinations and brokers.'),
  searchableTable(visit, 'Search by destination, route, state or node', {
    target: '/bridges',
    key: (/** @type {Api['Bridge']} */ b) => b.id,
    columns: [
      ['Bridge', (b) => [
        h('a', { href: destinationLink(b.destination, 'settings') }, b.destination), b.direction === 'push' ? ' pushes to ' : ' pulls from ', code(b.routes.join(', ')),
        b.last_error && h('small', { class: tones[b.state] === 'bad' ? 'bad' : '' }, when(b.last_error_at), `: ${b.last_error}`),
      ], 'wide'],
      ['State', (b) => [badge(b.state, tones[b.state]), detail(b.node && `on ${b.node}`)]],
      ['Delivery', (b) => (b.exactly_once ? 'exactly once' : 'at least once')],
      ['Forwarded', (b) => count(b.forwarded), 'number'],
      ['Dead', (b) => count(b.dead), 'number'],
      ['Looped', (b) => count(b.looped), 'number'],
      ['Failures', (b) => count(b.failures), 'number'],
    ],
    none: () => empty('No bridges', ['Set ', code('push_to'), ' or ', code('pull_from'), ' on a destination to make one.']),
  }),
];
