// Pages through a destination's messages. The list holds still until it is asked again.
import { path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { bytes, count } from '../../core/format.js';
import { keepQuery } from '../../core/router.js';
import { bodyBytes, bodyText, hexPairs } from '../../ui/body.js';
import { input, segments } from '../../ui/fields.js';
import { button, detail, empty, when } from '../../ui/parts.js';
import { pagedTable } from '../../ui/table.js';
import { showMessage } from './message.js';

const previewBytes = 160;

/** @type {[string, string][]} */
const states = [['ready', 'Ready'], ['scheduled', 'Scheduled'], ['in_process', 'In process'], ['outgoing', 'Outgoing'], ['incoming', 'Incoming']];

/** @param {Api['Message']} m */
const preview = (m) => (bodyText(m) ?? hexPairs(bodyBytes(m))).trim() || '(no body)';

/** @param {import('../../core/router.js').Visit} visit @param {string} id */
export function messagesTab({ signal, query }, id) {
  const list = pagedTable(signal, {
    target: path`/destinations/${id}/messages`,
    query: () => ({ state: query.state, selector: query.selector, body_bytes: previewBytes }),
    every: 0,
    key: (/** @type {Api['Message']} */ m) => m.ref,
    columns: [
      ['Message', (m) => [
        button(preview(m), () => showMessage(id, m), { class: 'link code clipped' }),
        h('small', { class: 'clipped' }, m.properties.map(({ name, value }) => `${name}=${value.slice(0, previewBytes)}`).join(' · ') || m.id),
      ], 'wide'],
      ['Body', (m) => [bytes(m.body_size), detail(m.body_type)], 'number'],
      ['Priority', (m) => m.priority, 'number'],
      ['Deliveries', (m) => count(m.delivery_count), 'number'],
      ['Time', (m) => (m.due ? [when(m.due), detail('due')] : [when(m.arrived ?? m.timestamp), detail(m.target ? `left for ${m.target}` : 'arrived')]), 'number'],
    ],
    none: () => empty(`No ${(query.state ?? 'ready').replace('_', '-')} messages`, query.selector ? 'None matches the selector.' : 'Looking at messages here never consumes them.'),
  });
  const selector = input('selector', { type: 'search', class: 'code', value: query.selector, 'aria-label': 'Selector', placeholder: "Selector, such as region = 'eu' AND amount > 100" });
  function apply() {
    query.selector = selector.value.trim();
    keepQuery(query);
    list.restart();
  }
  /** @param {string} state */
  function choose(state) {
    query.state = state;
    apply();
  }
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    apply();
  }
  return [h('form', { class: 'toolbar', onsubmit }, segments('state', states, query.state ?? 'ready', choose), selector, h('button', {}, 'Show')), list.element];
}
