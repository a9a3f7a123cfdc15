// The list of destinations. The node searches, sorts and pages it, so its length does not matter here.
import { change, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { bytes, count, destinationName, duration, rate, unknown } from '../core/format.js';
import { destinationLink } from '../core/router.js';
import { ask } from '../ui/dialog.js';
import { field, input, segments, select } from '../ui/fields.js';
import { icon } from '../ui/icons.js';
import { badge, button, detail, empty, heading } from '../ui/parts.js';
import { searchableTable } from '../ui/search.js';

/** @param {Api['Destination']} d */
export const destinationBadges = (d) => [
  !d.counts && badge('No leader', 'bad'), d.stalled && badge('Stalled', 'bad'), d.suspended && badge('Suspended', 'warn'),
  !!d.refused && badge('Refusing sends', 'bad'),
  d.outgoing > 0 && badge(`${count(d.outgoing)} outgoing`, 'warn'), d.incoming > 0 && badge(`${count(d.incoming)} incoming`, 'warn'),
  d.temporary && badge('Temporary'), d.durable && badge('Durable'), d.shared && badge('Shared'),
];

/** @type {import('../ui/table.js').Column<Api['Destination']>[]} */
export const destinationColumns = [
  ['Name', (d) => h('div', { class: 'named' },
    h('span', { title: d.kind, role: 'img', 'aria-label': d.kind }, icon(d.kind === 'topic' || d.kind === 'subscription' ? d.kind : 'queue')),
    h('a', { href: destinationLink(d.id) }, destinationName(d)), d.name && d.topic && detail(`of ${d.topic}`), destinationBadges(d)), 'wide'],
  ['Depth', (d) => count(d.counts && d.depth), 'number'],
  ['In process', (d) => count(d.counts?.in_process), 'number'],
  ['Consumers', (d) => count(d.counts?.consumers), 'number'],
  ['In/s', (d) => rate(d.rates?.enqueued), 'number'],
  ['Out/s', (d) => rate(d.rates?.acknowledged), 'number'],
  ['Oldest', (d) => (d.oldest_age_ms ? duration(d.oldest_age_ms) : unknown), 'number'],
  ['Size', (d) => bytes(d.counts?.bytes), 'number'],
];

/** @param {import('../core/router.js').Visit} visit */
export function destinationsPage(visit) {
  const { query, caller } = visit;
  return [
    heading('Destinations', 'Queues, topics and subscriptions.', caller.admin && button('New destination', askToCreate, { class: 'primary' })),
    searchableTable(visit, 'Search by name', {
      target: '/destinations',
      query: () => ({ kind: query.kind, sort: query.sort }),
      columns: destinationColumns,
      key: (d) => d.id,
      none: () => empty(`No ${query.kind || 'destination'}s yet`, 'One appears when a client first uses it, unless auto_create is off.'),
    }, (filter) => [
      segments('kind', [['', 'All'], ['queue', 'Queues'], ['topic', 'Topics'], ['subscription', 'Subscriptions']], query.kind ?? '', (kind) => filter('kind', kind)),
      select('sort', [['', 'By name'], ['depth', 'Deepest first'], ['rate', 'Busiest first'], ['oldest', 'Oldest first'], ['bytes', 'Largest first'], ['consumers', 'Most consumers first']],
        query.sort, { 'aria-label': 'Order', onchange: ({ target }) => target instanceof HTMLSelectElement && filter('sort', target.value) }),
    ]),
  ];
}

function askToCreate() {
  // A name with a wildcard would make a policy, which has no page.
  const name = input('name', { required: true, pattern: '[^*]*[^*>]', title: 'A name without wildcards' });
  const kind = select('kind', [['queue', 'Queue'], ['topic', 'Topic']]);
  ask({
    title: 'New destination',
    fields: [field('Name', name, 'Any printable text without * and >, such as order-events.eu'), field('Kind', kind)],
    verb: 'Create',
    async action() {
      const id = `${kind.value}:${name.value.trim()}`;
      await change('PUT', path`/destinations/${id}`, {});
      location.hash = destinationLink(id);
      return `The ${kind.value} ${name.value} is ready.`;
    },
  });
}
