// What an admin can do to a destination as a whole.
import { change, path } from '../../core/api.js';
import { destinationName, plural } from '../../core/format.js';
import { ask, perform } from '../../ui/dialog.js';
import { field, input, select } from '../../ui/fields.js';

/** @param {string | undefined} value */
const selectorInput = (value) => input('selector', { value, class: 'code', placeholder: 'All messages' });

/** @param {Api['Destination']} d */
const waiting = (d) => (d.counts ? `It has ${plural(d.counts.ready + d.counts.scheduled, 'such message')} in all.` : '');

/** @param {string} id @param {string} selector */
export async function purge(id, selector) {
  /** @type {Api['Affected']} */
  const { messages } = await change('POST', path`/destinations/${id}/purge`, { selector });
  return `Purged ${plural(messages, 'message')}.`;
}

/** @param {Api['Destination']} d @param {string | undefined} chosen */
export function askToPurge(d, chosen) {
  const selector = selectorInput(chosen);
  ask({
    title: `Purge ${destinationName(d)}?`,
    text: `This deletes ready and scheduled messages for good. ${waiting(d)}`,
    fields: field('Only those that match', selector),
    verb: 'Purge',
    destroys: true,
    action: () => purge(d.id, selector.value),
  });
}

/** @param {Api['Destination']} d @param {string | undefined} chosen */
export function askToMove(d, chosen) {
  const to = input('to', { required: true });
  const selector = selectorInput(chosen);
  ask({
    title: `Move messages from ${destinationName(d)}`,
    text: `This moves ready and scheduled messages. ${waiting(d)}`,
    fields: [field('To the queue', to, 'It must exist.'), field('Only those that match', selector)],
    verb: 'Move',
    async action() {
      /** @type {Api['Affected']} */
      const { messages } = await change('POST', path`/destinations/${d.id}/move`, { to: `queue:${to.value.trim().replace(/^queue:/, '')}`, selector: selector.value });
      return `Moved ${plural(messages, 'message')} to ${to.value}.`;
    },
  });
}

/** @param {Api['Destination']} d */
export function toggleSuspended(d) {
  async function action() {
    await change('POST', path`/destinations/${d.id}/${d.suspended ? 'resume' : 'suspend'}`);
    return `${d.name} ${d.suspended ? 'delivers again' : 'is suspended'}.`;
  }
  if (d.suspended) perform(action);
  else ask({ title: `Suspend ${d.name}?`, text: 'It goes on accepting messages, and delivers none until it is resumed.', verb: 'Suspend', action });
}

/** @param {Api['Destination']} d */
export function askToDelete(d) {
  const name = destinationName(d);
  const typed = input('confirm', { required: true });
  const held = d.counts ? plural(d.depth, 'message') : 'messages';
  ask({
    title: `Delete ${name}?`,
    text: `This deletes the ${d.kind} with its ${held}${d.kind === 'topic' ? ' and its subscriptions' : ''}, for good.`,
    fields: field('Type its name to confirm', typed),
    verb: 'Delete',
    destroys: true,
    async action() {
      if (typed.value.trim() !== name.trim()) throw new Error('That is not its name.');
      await change('DELETE', path`/destinations/${d.id}`);
      location.hash = '#/destinations';
      return `Deleted ${name}.`;
    },
  });
}

/** @param {Api['Destination']} d */
export function askToReset(d) {
  const what = select('what', [['totals', 'The totals'], ['history', 'The hourly history']]);
  ask({
    title: `Reset the figures of ${destinationName(d)}?`,
    text: 'No message is touched.',
    fields: field('What to forget', what),
    verb: 'Reset',
    destroys: true,
    async action() {
      await change('DELETE', path`/destinations/${d.id}/${what.value}`);
      return `Reset the ${what.value}.`;
    },
  });
}
