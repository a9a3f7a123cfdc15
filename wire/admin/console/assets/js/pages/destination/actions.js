// What an admin can do to a destination as a whole.
import { change, path } from '../../core/api.js';
import { count, destinationName, plural } from '../../core/format.js';
import { ask, perform } from '../../ui/dialog.js';
import { field, input, select } from '../../ui/fields.js';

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
  const held = d.counts ? ` It holds ${plural(d.depth, 'message')} now.` : '';
  const spared = d.incoming > 0 ? ` Waiting to enter it, and not deleted with it: ${count(d.incoming)}.` : '';
  ask({
    title: `Delete ${name}?`,
    text: `This deletes the ${d.kind} with all its messages${d.kind === 'topic' ? ' and its subscriptions' : ''}, for good.${held}${spared}`,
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
    title: `Reset the statistics of ${destinationName(d)}?`,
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
