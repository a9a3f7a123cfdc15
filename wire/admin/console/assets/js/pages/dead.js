// Dead messages, grouped by where they came from and why they died.
import { change, get, path } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, plural } from '../core/format.js';
import { destinationLink, keepQuery } from '../core/router.js';
import { ask } from '../ui/dialog.js';
import { input } from '../ui/fields.js';
import { live } from '../ui/live.js';
import { badge, button, empty, heading, notice, when } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { purge } from './destination/actions.js';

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
export function deadPage({ signal, query, caller }) {
  const view = live(signal, (s) => countGroups(`queue:${query.queue || usualQueue}`, s), ({ id, groups, more }) => {
    if (!groups.length && !more) return empty('No dead messages', 'A message comes here when it has failed too often or has expired.');
    /** @param {Group} g */
    const size = (g) => `${more ? 'at least ' : ''}${plural(g.messages, 'message')}`;
    return [
      more && notice('warn', 'The queue is long, and only its beginning was counted. An action covers the whole of its group.'),
      table([
        ['Origin', (g) => h('a', { href: destinationLink(g.origin) }, g.origin), 'wide'],
        ['Reason', (g) => badge(g.reason || 'Unknown', g.reason === 'EXPIRED' ? 'warn' : 'bad')],
        ['Messages', (g) => count(g.messages), 'number'],
        ['First', (g) => when(g.first), 'number'],
        ['Last', (g) => when(g.last), 'number'],
        ['Actions', (g) => caller.admin && [
          h('a', { class: 'button small', href: destinationLink(id, 'messages', { selector: g.selector }) }, 'View'),
          button('Redrive', () => askToRedrive(id, g, size(g)), { class: 'small' }),
          button('Purge', () => askToPurge(id, g, size(g)), { class: 'small danger' }),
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
  ];
}

/** @param {string} id @param {Group} group @param {string} size */
const askToRedrive = (id, { origin, selector }, size) => ask({
  title: 'Redrive these messages?',
  text: `This returns ${size} to ${origin}, to be delivered again.`,
  verb: 'Redrive',
  async action() {
    /** @type {Api['Affected']} */
    const { messages, skipped } = await change('POST', path`/destinations/${id}/redrive`, { selector });
    return `Redrove ${plural(messages, 'message')}${skipped ? `, and left ${count(skipped)} with nowhere to go` : ''}.`;
  },
});

/** @param {string} id @param {Group} group @param {string} size */
const askToPurge = (id, { origin, reason, selector }, size) => ask({
  title: 'Purge these messages?',
  text: `This deletes ${size} from ${origin} (${reason}) for good.`,
  verb: 'Purge',
  destroys: true,
  action: () => purge(id, selector),
});
