// The transactions that hold work.
import { change, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { connectionLink } from '../core/router.js';
import { ask } from '../ui/dialog.js';
import { badge, button, code, detail, empty, heading, when } from '../ui/parts.js';
import { searchableTable } from '../ui/search.js';

/** @param {import('../core/router.js').Visit} visit */
export const transactionsPage = (visit) => [
  heading('Transactions', 'Those that hold work: open, ended, prepared or committing.'),
  searchableTable(visit, 'Search by ID, state, user or connection', {
    target: '/transactions',
    key: (/** @type {Api['Transaction']} */ t) => t.id,
    columns: [
      ['Transaction', (t) => [code(t.xid ?? t.id), detail(t.xid ? 'XA' : 'local')], 'wide'],
      ['State', (t) => [badge(t.state, t.state === 'prepared' ? 'warn' : ''), t.stuck && badge('stuck', 'bad')]],
      ['Connection', (t) => [t.connection && h('a', { href: connectionLink(t.connection) }, code(t.connection)), detail(t.user)]],
      ['Held by', (t) => t.node ?? `partition ${t.partitions.join(', ')}`],
      ['Sends', (t) => count(t.sends), 'number'],
      ['Acks', (t) => count(t.acknowledgements), 'number'],
      ['Since', (t) => when(t.since), 'number'],
      ['Actions', (t) => visit.caller.admin && Boolean(t.xid) && [
        t.state === 'prepared' && button('Commit', () => askToDecide(t, 'Commit', 'commit', 'Committed'), { class: 'small' }),
        ['prepared', 'ended'].includes(t.state) && button('Roll back', () => askToDecide(t, 'Roll back', 'rollback', 'Rolled back'), { class: 'small danger' }),
      ], 'buttons'],
    ],
    none: () => empty('No transactions', 'None holds work at the moment.'),
  }),
];

/** @param {Api['Transaction']} t @param {string} verb @param {string} step @param {string} done */
const askToDecide = (t, verb, step, done) => ask({
  title: `${verb} this transaction?`,
  text: [
    code(t.xid), ` holds ${plural(t.sends, 'send')} and ${plural(t.acknowledgements, 'acknowledgement')}. `,
    'You decide in place of its transaction manager. If that decides otherwise, the broker and its other resources will disagree.',
  ],
  verb,
  destroys: true,
  async action() {
    await change('POST', path`/transactions/${t.id}/${step}`);
    return `${done} the transaction.`;
  },
});
