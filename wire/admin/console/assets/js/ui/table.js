// Tables, and lists of the API shown a page at a time.
/** @import { Content } from '../core/dom.js' */
import { get } from '../core/api.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { live } from './live.js';
import { button, empty, partial } from './parts.js';

/** @template T @typedef {[title: string, cell: (item: T) => Content, style?: 'number' | 'buttons' | 'wide']} Column */

const pageSize = 50;

/** @template T @param {Column<T>[]} columns @param {T[]} items @param {(item: T) => string} key */
export const table = (columns, items, key) => h('div', { class: 'table', 'data-key': 'table' }, h('table', {},
  h('thead', {}, h('tr', {}, columns.map(([title, , style]) => h('th', { scope: 'col', class: style }, style === 'buttons' ? h('span', { class: 'unseen' }, title) : title)))),
  h('tbody', {}, items.map((item) => h('tr', { 'data-key': key(item) }, columns.map(([, cell, style]) => h('td', { class: style }, cell(item))))))));

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {object} list
 * @param {string} list.target
 * @param {() => import('../core/api.js').Query} [list.query]
 * @param {Column<T>[]} list.columns
 * @param {(item: T) => string} list.key
 * @param {() => Content} list.none is shown if there is no item at all.
 * @param {number} [list.every]
 */
export function pagedTable(signal, { target, query, columns, key, none, every }) {
  /** The cursors that led to the page. @type {string[]} */
  let trail = [];
  /** @param {string[]} to */
  const turn = (to) => {
    trail = to;
    view.reload();
  };
  /** @param {AbortSignal} s */
  async function load(s) {
    const at = trail;
    /** @type {Page<T>} */
    const page = await get(target, s, { ...query?.(), limit: pageSize, cursor: at.at(-1) });
    return { page, at };
  }
  const view = live(signal, load, ({ page, at }) => {
    const only = !at.length && !page.next;
    if (only && !page.items.length) return partial(page.warnings) ?? none();
    return [
      partial(page.warnings),
      page.items.length ? table(columns, page.items, key) : empty('Nothing on this page', page.next ? 'There is more to look through on the next.' : 'The list ends here.'),
      h('footer', { class: 'pager' },
        h('span', {}, count(page.items.length), page.total === undefined ? ' shown' : ` of ${count(page.total)}`, !only && `, page ${at.length + 1}`),
        !only && [
          button('Previous', () => turn(at.slice(0, -1)), { disabled: !at.length, 'data-shortcut': '[' }),
          button('Next', () => turn([...at, page.next]), { disabled: !page.next, 'data-shortcut': ']' }),
        ]),
    ];
  }, every);
  view.element.classList.add('card');
  return { element: view.element, restart: () => turn([]) };
}
