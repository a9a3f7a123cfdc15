// The console's pages, in the order of the navigation.
import { bridgesPage } from './pages/bridges.js';
import { connectionsPage } from './pages/connections.js';
import { deadPage } from './pages/dead.js';
import { destinationPage } from './pages/destination/page.js';
import { destinationsPage } from './pages/destinations.js';
import { overviewPage } from './pages/overview/page.js';
import { transactionsPage } from './pages/transactions.js';
import { usersPage } from './pages/users.js';

/**
 * @typedef {object} Section
 * @property {string} step begins its address.
 * @property {string} title
 * @property {import('./ui/icons.js').Icon} icon
 * @property {string} key goes there, after g.
 * @property {'admin' | 'monitor'} role
 * @property {(visit: import('./core/router.js').Visit) => import('./core/dom.js').Content} page
 * @property {(overview: Api['Overview']) => number} [count] stands beside its title.
 */

/** @type {Section[]} */
export const sections = [
  { step: '', title: 'Overview', icon: 'overview', key: 'o', role: 'monitor', page: overviewPage },
  {
    step: 'destinations', title: 'Destinations', icon: 'queue', key: 'd', role: 'monitor',
    page: (visit) => (visit.steps[1] ? destinationPage(visit) : destinationsPage(visit)),
    count: (o) => o.queues + o.topics + o.subscriptions,
  },
  { step: 'dead', title: 'Dead messages', icon: 'dead', key: 'm', role: 'monitor', page: deadPage, count: (o) => o.dead_messages },
  { step: 'connections', title: 'Connections', icon: 'connections', key: 'c', role: 'monitor', page: connectionsPage, count: (o) => o.connections },
  { step: 'transactions', title: 'Transactions', icon: 'transactions', key: 't', role: 'monitor', page: transactionsPage },
  { step: 'bridges', title: 'Bridges', icon: 'bridges', key: 'b', role: 'monitor', page: bridgesPage },
  { step: 'users', title: 'Users', icon: 'users', key: 'u', role: 'admin', page: usersPage },
];
