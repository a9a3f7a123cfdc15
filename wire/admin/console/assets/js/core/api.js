// Calls the node that served the page.

/** @typedef {Record<string, string | number | undefined>} Query */

// Relative, so that the console also works behind a proxy that adds a path.
const prefix = 'api/v1';
const readTimeout = 12_000;
const tokenKey = 'quorate.token';

/** Tells of "unauthorized" answers, and that something may have "changed". */
export const apiEvents = new EventTarget();

export class ApiError extends Error {
  /** @param {number} status is 0 if the node did not answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** A refused request did nothing. Any other may have taken effect. */
  get refused() { return this.status >= 400 && this.status < 500; }
}

/** @param {string} token is empty to log out. */
export function keepToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
}

/** A template tag that escapes each value as one step of a path. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : '';
}

/** @template T @param {string} target @param {RequestInit} options @returns {Promise<T>} */
async function request(target, options) {
  const token = sessionStorage.getItem(tokenKey);
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...(options.body && { 'Content-Type': 'application/json' }) };
  let response, answer;
  try {
    response = await fetch(prefix + target, { ...options, headers });
    answer = await response.json();
  } catch {
    throw response && !response.ok
      ? new ApiError(response.status, `The answer was HTTP status ${response.status}.`)
      : new ApiError(0, 'The node did not answer.');
  }
  if (response.status === 401 && token === sessionStorage.getItem(tokenKey)) apiEvents.dispatchEvent(new Event('unauthorized'));
  if (!response.ok) throw new ApiError(response.status, answer.error ?? `The answer was HTTP status ${response.status}.`);
  return answer;
}

/** @template T @param {string} target @param {AbortSignal} signal @param {Query} query @returns {Promise<T>} */
export const get = (target, signal, query = {}) =>
  request(target + queryText(query), { signal: AbortSignal.any([signal, AbortSignal.timeout(readTimeout)]) });

/**
 * Is get without a time limit, for what takes as long as a queue is deep.
 * @template T @param {string} target @param {AbortSignal} signal @param {Query} query @returns {Promise<T>}
 */
export const getPatiently = (target, signal, query) => request(target + queryText(query), { signal });

/**
 * Asks for a change. It has no time limit, since a purge takes as long as its queue is deep.
 * @template T @param {'POST' | 'PUT' | 'PATCH' | 'DELETE'} method @param {string} target @param {object} [body] @returns {Promise<T>}
 */
export const change = (method, target, body) => request(target, { method, body: body && JSON.stringify(body) });
