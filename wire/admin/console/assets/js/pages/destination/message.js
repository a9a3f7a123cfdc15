// One message, with its headers, properties and body.
import { get, path } from '../../core/api.js';
import { h } from '../../core/dom.js';
import { bytes, moment } from '../../core/format.js';
import { bodyBytes, bodyView } from '../../ui/body.js';
import { openDialog, perform } from '../../ui/dialog.js';
import { button, code, facts, loading, notice, reasonOf } from '../../ui/parts.js';
import { table } from '../../ui/table.js';

const shownBytes = 128 << 10;
const largestBody = 64 << 20;

/** @param {string} id @param {Api['Message']} listed */
export async function showMessage(id, listed) {
  const content = h('div', { class: 'message' }, loading());
  const open = new AbortController();
  openDialog('Message', 'drawer', content).addEventListener('close', () => open.abort());
  /** @param {number} size @returns {Promise<Api['Message']>} */
  const load = (size) => get(path`/destinations/${id}/messages/${listed.ref}`, open.signal, { body_bytes: size });
  const { m, problem } = await load(shownBytes).then((whole) => ({ m: whole, problem: '' }), (error) => ({ m: listed, problem: reasonOf(error) }));
  const failed = h('div', { class: 'problem' });
  const download = button('Download', () => perform(async () => save(await load(largestBody)), (reason) => failed.replaceChildren(notice('bad', reason))));
  content.replaceChildren(h('div', {},
    problem && notice('warn', `${problem} This is what the list had of it.`),
    bodyView(m, !problem && download), failed,
    m.properties.length > 0 && [
      h('h3', {}, 'Properties'),
      table([['Name', (p) => code(p.name)], ['Type', (p) => p.type], ['Value', (p) => code(p.value), 'wide']], m.properties, (p) => p.name),
    ],
    h('h3', {}, 'Headers'),
    facts([
      ['Message ID', code(m.id)], ['Sent to', m.destination], ['Sent', moment(m.timestamp)], ['Due', moment(m.due ?? m.delivery_time)], ['Expires', moment(m.expiration)],
      ['Correlation ID', code(m.correlation_id)], ['Type', m.type], ['Reply to', m.reply_to], ['Priority', m.priority], ['Persistent', m.persistent ? 'yes' : 'no'],
      ['Deliveries', m.delivery_count], ['In transfer', m.target && `from ${m.origin} to ${m.target}`], ['Held by consumer', code(m.consumer)], ['Body', `${m.body_type}, ${bytes(m.body_size)}`],
    ])));
}

/** @param {Api['Message']} m */
function save(m) {
  const data = bodyBytes(m);
  // Never a type that a browser would display.
  const url = URL.createObjectURL(new Blob([data], { type: 'application/octet-stream' }));
  h('a', { href: url, download: `message-${m.ref}.${m.body_base64 ? 'bin' : 'txt'}` }).click();
  URL.revokeObjectURL(url);
  return `Downloaded ${m.truncated ? 'the first ' : ''}${bytes(data.length)}.`;
}
