// A list with a search box, whose text is kept in the page's address.
/** @import { Content } from '../core/dom.js' */
import { h } from '../core/dom.js';
import { keepQuery } from '../core/router.js';
import { searchBox } from './fields.js';
import { empty } from './parts.js';
import { pagedTable } from './table.js';

/**
 * @template T
 * @param {import('../core/router.js').Visit} visit
 * @param {string} label
 * @param {Parameters<typeof pagedTable<T>>[1]} list
 * @param {(filter: (name: string, value: string) => void) => Content} filters makes further controls.
 */
export function searchableTable({ signal, query }, label, list, filters = () => null) {
  const view = pagedTable(signal, {
    ...list,
    query: () => ({ search: query.search, ...list.query?.() }),
    none: () => (query.search ? empty('No match', `Nothing here contains “${query.search}”.`) : list.none()),
  });
  /** @param {string} name @param {string} value */
  function filter(name, value) {
    query[name] = value;
    keepQuery(query);
    view.restart();
  }
  return [h('div', { class: 'toolbar' }, searchBox(signal, label, query.search, (text) => filter('search', text)), filters(filter)), view.element];
}
