// Dead messages, grouped by where they came from and why they died.
import { get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { destinationLink, keepQuery } from '../core/router.js';
import { input } from '../ui/fields.js';
import { live } from '../ui/live.js';
import { badge, button, empty, heading, notice, when } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { askForJob } from './destination/jobs.js';
import { transfersCard } from './transfers.js';

/** @typedef {Api['DeadGroup']} Group */

const usualQueue = 'mq.sys.dmq';
// Counting reads the queue, for about a second a page.
const mostPages = 10;
const mostGroups = 500;

/** @param {string} id @param {AbortSignal} signal */
async function countGroups(id, signal) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  let cursor = '';
  let pages = 0;
  do {
    /** @type {Page<Group>} */
    const page = await get(path`/destinations/${id}/dead-groups`, signal, { cursor });
    for (const group of page.items) {
      const known = groups.get(group.selector);
      const times = [known?.first, known?.last, group.first, group.last].filter((time) => time !== undefined).sort((a, b) => Date.parse(a) - Date.parse(b));
      groups.set(group.selector, { ...group, messages: group.messages + (known?.messages ?? 0), first: times[0], last: times.at(-1) });
    }
    cursor = page.next;
  } while (cursor && ++pages < mostPages && groups.size < mostGroups);
  return { id, groups: [...groups.values()].sort((a, b) => b.messages - a.messages), more: Boolean(cursor) };
}

/** @param {import('../core/router.js').Visit} visit */
export function deadPage(visit) {
  const { signal, query, caller } = visit;
  const view = live(signal, (s) => countGroups(`queue:${query.queue || usualQueue}`, s), ({ id, groups, more }) => {
    if (!groups.length && !more) return empty('No dead messages', 'A message comes here when it has failed too often or has expired.');
    return [
      more && notice('warn', 'The queue is long, and only its beginning was counted. Redrive and Purge count the whole of their group before they ask.'),
      table([
        ['Origin', (g) => h('a', { href: destinationLink(g.origin) }, g.origin), 'wide'],
        ['Reason', (g) => badge(g.reason || 'Unknown', g.reason === 'EXPIRED' ? 'warn' : 'bad')],
        ['Messages', (g) => count(g.messages), 'number'],
        ['First', (g) => when(g.first), 'number'],
        ['Last', (g) => when(g.last), 'number'],
        ['Actions', (g) => caller.admin && [
          h('a', { class: 'button small', href: destinationLink(id, 'messages', { selector: g.selector }) }, 'View'),
          button('Redrive', () => askToRedrive(id, g), { class: 'small' }),
          button('Purge', () => askToPurge(id, g), { class: 'small danger' }),
        ], 'buttons'],
      ], groups, (g) => g.selector),
    ];
  }, 0);
  view.element.classList.add('card');
  const queue = input('queue', { type: 'search', value: query.queue, placeholder: usualQueue, id: 'queue' });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    query.queue = queue.value.trim();
    keepQuery(query);
    view.reload();
  }
  return [
    heading('Dead messages', 'What could not be delivered, by origin and reason.',
      h('form', { class: 'toolbar', onsubmit }, h('label', { for: 'queue' }, 'In the queue'), queue, h('button', {}, 'Count'))),
    view.element,
    transfersCard(visit),
  ];
}

/** @param {string} id @param {Group} group */
const askToRedrive = (id, { origin, selector }) => askForJob({
  id, action: 'redrive', title: 'Redrive these messages?', selector, effect: (size) => `This returns ${size} to ${origin}, to be delivered again.`,
});

/** @param {string} id @param {Group} group */
const askToPurge = (id, { origin, reason, selector }) => askForJob({
  id, action: 'purge', title: 'Purge these messages?', selector, effect: (size) => `This deletes ${size} from ${origin} (${reason}) for good.`,
});
