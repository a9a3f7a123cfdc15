// A destination's consumers.
import { path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { count } from '../../core/format.js';
import { connectionLink } from '../../core/router.js';
import { badge, code, detail, empty, when } from '../../ui/parts.js';
import { pagedTable } from '../../ui/table.js';

/** @param {AbortSignal} signal @param {string} id */
export const consumersTab = (signal, id) => pagedTable(signal, {
  target: path`/destinations/${id}/consumers`,
  key: (/** @type {Api['Consumer']} */ c) => c.id,
  columns: [
    ['Consumer', (c) => [code(c.id), detail(c.subscription)]],
    ['Connection', (c) => [h('a', { href: connectionLink(c.connection) }, code(c.connection)), detail(`on ${c.node}`)]],
    ['State', (c) => (c.closed ? badge('Closed') : c.receiver ? badge('Has credit', 'good') : badge('No credit', 'warn'))],
    ['Selector', (c) => code(c.selector), 'wide'],
    ['In process', (c) => count(c.in_process), 'number'],
    ['Held since', (c) => when(c.in_process_since), 'number'],
    ['Delivered', (c) => count(c.delivered), 'number'],
  ],
  none: () => empty('No consumers', 'No client is receiving from here.'),
}).element;
