// The address after # says what is shown, so every view can be bookmarked.
import { path, queryText } from './api.js';

/**
 * What a page is given. Its signal aborts when it is left.
 * @typedef {{steps: string[], query: Record<string, string>, signal: AbortSignal, caller: Api['Caller']}} Visit
 */

export function currentRoute() {
  const [, steps = '', query = ''] = /^#\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { steps: steps.split('/').map(decodeStep), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} step */
function decodeStep(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step; // typed by hand, with a bare %
  }
}

/** Puts a page's filters in its address, without showing it anew. @param {Record<string, string>} query */
export function keepQuery(query) {
  history.replaceState(null, '', (location.hash.split('?')[0] || '#/') + queryText(query));
}

/** @param {string} id @param {string} tab @param {Record<string, string>} query */
export const destinationLink = (id, tab = '', query = {}) => path`#/destinations/${id}` + (tab && `/${tab}`) + queryText(query);

/** @param {string} id */
export const connectionLink = (id) => `#/connections${queryText({ search: id })}`;
