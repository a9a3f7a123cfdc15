// The form that sends a message.
import { change, path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { ask } from '../../ui/dialog.js';
import { field, fieldRow, input, select } from '../../ui/fields.js';
import { button, iconButton } from '../../ui/parts.js';

const propertyTypes = ['string', 'boolean', 'byte', 'short', 'int', 'long', 'float', 'double'];

/** @param {string} hex */
function base64OfHex(hex) {
  const digits = hex.replace(/\s/g, '');
  if (digits.length % 2 || /[^0-9a-f]/i.test(digits)) throw new Error('The body is not pairs of hex digits.');
  return btoa(digits.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16))));
}

function propertyEditor() {
  /** @type {Set<() => Api['Property']>} */
  const readers = new Set();
  const add = button('Add a property', () => {
    const name = input('property', { required: true, placeholder: 'Name', 'aria-label': 'Name of the property' });
    const type = select('property-type', propertyTypes, 'string', { 'aria-label': 'Type of the property' });
    const value = input('property-value', { placeholder: 'Value', 'aria-label': 'Value of the property' });
    const read = () => ({ name: name.value, type: type.value, value: value.value });
    const row = fieldRow(name, type, value, iconButton('Remove the property', 'close', () => {
      readers.delete(read);
      row.remove();
      add.focus();
    }));
    readers.add(read);
    add.before(row);
    name.focus();
  }, { class: 'small' });
  return { element: h('div', { class: 'properties' }, add), read: () => [...readers].map((read) => read()) };
}

/** @param {Api['Destination']} d */
export function askToSend(d) {
  const body = h('textarea', { name: 'body', rows: 6, class: 'code', spellcheck: 'false' });
  const form = select('form', [['text', 'Text'], ['hex', 'Bytes, in hex']]);
  const priority = input('priority', { type: 'number', min: 0, max: 9, value: 4, required: true });
  const delay = input('delay', { type: 'number', min: 0, step: 0.001, placeholder: 'None' });
  const life = input('ttl', { type: 'number', min: 0, step: 0.001, placeholder: 'For ever' });
  const [correlation, type, replyTo] = [input('correlation'), input('type'), input('reply', { placeholder: 'queue:NAME' })];
  const properties = propertyEditor();
  /** @param {HTMLInputElement} seconds */
  const millis = (seconds) => Math.round(1000 * Number(seconds.value));
  ask({
    title: `Send to ${d.name}`,
    fields: [
      field('Body', body),
      fieldRow(field('Body is', form), field('Priority', priority), field('Delay, s', delay), field('Time to live, s', life)),
      fieldRow(field('Correlation ID', correlation), field('Type', type), field('Reply to', replyTo)),
      properties.element,
    ],
    verb: 'Send',
    async action() {
      /** @type {Api['Sent']} */
      const { id } = await change('POST', path`/destinations/${d.id}/messages`, {
        ...(form.value === 'hex' ? { body_base64: base64OfHex(body.value) } : { body: body.value }),
        properties: properties.read(), priority: Number(priority.value), delay_ms: millis(delay), ttl_ms: millis(life),
        correlation_id: correlation.value, type: type.value, reply_to: replyTo.value,
      });
      return `Sent ${id}.`;
    },
  });
}
