// One destination: its heading, actions and tabs.
/** @import { Visit } from '../../core/router.js' */
/** @import { Content } from '../../core/dom.js' */
import { get, path } from '../../core/api.js';
import { addSample } from '../../core/cluster.js';
import { h } from '../../core/dom.js';
import { destinationName } from '../../core/format.js';
import { destinationLink } from '../../core/router.js';
import { live } from '../../ui/live.js';
import { button, code, empty, heading } from '../../ui/parts.js';
import { pagedTable } from '../../ui/table.js';
import { destinationBadges, destinationColumns } from '../destinations.js';
import { askToDelete, toggleSuspended } from './actions.js';
import { consumersTab } from './consumers.js';
import { askToMove, askToPurge } from './jobs.js';
import { messagesTab } from './messages.js';
import { askToSend } from './send.js';
import { settingsTab } from './settings.js';
import { summaryTab } from './summary.js';

/** The samples of the latest destination, which outlast a change of tab. @type {{id: string, samples: import('../../core/cluster.js').Sample[]}} */
let watched = { id: '', samples: [] };

/** @param {Visit} visit */
export function destinationPage(visit) {
  const { signal, caller, steps: [, id, current = ''] } = visit;
  if (watched.id !== id) watched = { id, samples: [] };
  const { samples } = watched;
  const topic = id.startsWith('topic:');
  const summary = summaryTab(visit, id, samples);
  /** @type {[step: string, title: string, shown: boolean, content: () => Content][]} */
  const all = [
    ['', 'Summary', true, summary.open],
    ['messages', 'Messages', caller.admin && !topic, () => messagesTab(visit, id)],
    ['subscriptions', 'Subscriptions', topic, () => subscriptionsTab(signal, id)],
    ['consumers', 'Consumers', true, () => consumersTab(signal, id)],
    ['settings', 'Settings', true, () => settingsTab(visit, id)],
  ];
  const tabs = all.filter(([, , shown]) => shown);
  const [step, , , content] = tabs.find(([name]) => name === current) ?? tabs[0];

  /** @param {AbortSignal} s */
  async function load(s) {
    /** @type {Api['Destination']} */
    const d = await get(path`/destinations/${id}`, s);
    addSample(samples, d);
    return d;
  }
  const head = live(signal, load, (d) => {
    document.title = `${destinationName(d)} · Quorate`;
    summary.show(d);
    return [
      heading([h('span', {}, destinationName(d)), destinationBadges(d)], describe(d), caller.admin && actions(d, visit)),
      h('nav', { class: 'tabs', 'aria-label': 'Views' }, tabs.map(([name, title]) => h('a', { href: destinationLink(id, name), 'aria-current': name === step ? 'page' : undefined }, title))),
    ];
  }, 1000);
  head.element.classList.add('leading');
  return [head.element, content()];
}

/** @param {Api['Destination']} d */
function describe(d) {
  if (!d.topic) return `${d.kind === 'topic' ? 'Topic' : 'Queue'} in partition ${d.partition}`;
  return [
    'Subscription to ', /[*>]/.test(d.topic) ? code(d.topic) : h('a', { href: destinationLink(`topic:${d.topic}`) }, d.topic),
    d.client_id && [' of the client ', code(d.client_id)], d.owner && [', owned by ', code(d.owner)], d.selector && [' where ', code(d.selector)],
  ];
}

/** @param {Api['Destination']} d @param {Visit} visit */
function actions(d, { query }) {
  const subscription = d.kind === 'subscription';
  if (subscription && !d.durable && !d.shared) return null; // it belongs to its consumer
  return [
    !subscription && button('Send', () => askToSend(d), { class: 'primary' }),
    !subscription && button(d.suspended ? 'Resume' : 'Suspend', () => toggleSuspended(d)),
    d.kind !== 'topic' && button('Move', () => askToMove(d, query.selector)),
    d.kind !== 'topic' && button('Purge', () => askToPurge(d, query.selector), { class: 'danger' }),
    button('Delete', () => askToDelete(d), { class: 'danger' }),
  ];
}

/** @param {AbortSignal} signal @param {string} id */
const subscriptionsTab = (signal, id) => pagedTable(signal, {
  target: '/destinations',
  query: () => ({ kind: 'subscription', topic: id.slice('topic:'.length) }),
  columns: destinationColumns,
  key: (d) => d.id,
  none: () => empty('No subscriptions', 'What is published here now reaches nobody.'),
}).element;
