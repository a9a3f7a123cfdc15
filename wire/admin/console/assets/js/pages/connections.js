// The clients of every node.
import { change, path } from '../core/api.js';
import { count } from '../core/format.js';
import { ask } from '../ui/dialog.js';
import { badge, button, detail, empty, heading, when } from '../ui/parts.js';
import { searchableTable } from '../ui/search.js';

/** @param {import('../core/router.js').Visit} visit */
export const connectionsPage = (visit) => [
  heading('Connections', 'The clients of every node.'),
  searchableTable(visit, 'Search by ID, user, client ID, address or node', {
    target: '/connections',
    key: (/** @type {Api['Connection']} */ c) => c.id,
    columns: [
      ['Client', (c) => [c.client_id || c.address, (c.slowed || c.paused) && badge('Slowed', 'warn'), detail([c.slowed && `Because ${c.slowed_reason} · `, c.client_id && `${c.address} · `, c.id])], 'wide'],
      ['User', (c) => [c.user, detail(c.certificate)]],
      ['Protocol', (c) => [c.protocol, c.tls && badge('TLS', 'good'), detail(c.agent)]],
      ['Node', (c) => c.node],
      ['Producers', (c) => count(c.producers), 'number'],
      ['Consumers', (c) => count(c.consumers), 'number'],
      ['In process', (c) => count(c.in_process), 'number'],
      ['Opened', (c) => when(c.since), 'number'],
      ['Actions', (c) => visit.caller.admin && button('Close', () => askToClose(c), { class: 'small danger' }), 'buttons'],
    ],
    none: () => empty('No connections', 'No client is connected to any node.'),
  }),
];

/** @param {Api['Connection']} c */
const askToClose = (c) => ask({
  title: 'Close this connection?',
  text: `${c.client_id || c.user} at ${c.address} is cut off. Its unacknowledged messages return, and it may reconnect.`,
  verb: 'Close the connection',
  destroys: true,
  async action() {
    await change('DELETE', path`/connections/${c.id}`);
    return 'Closed the connection.';
  },
});
