// The small pieces that pages are made of.
/** @import { Attributes, Content } from '../core/dom.js' */
import { h } from '../core/dom.js';
import { moment, relative, sentence } from '../core/format.js';
import { icon } from './icons.js';

/** @param {Content} title @param {Content} subtitle @param {Content[]} actions */
export const heading = (title, subtitle, ...actions) =>
  h('header', { class: 'heading' }, h('div', {}, h('h1', {}, title), h('p', {}, subtitle)), h('div', { class: 'actions' }, ...actions));

/** @param {string} title @param {Content} aside @param {Content[]} content */
export const card = (title, aside, ...content) =>
  h('section', { class: 'card', 'data-key': title }, h('header', {}, h('h2', {}, title), aside), ...content);

/** @param {string} label @param {() => unknown} onclick @param {Attributes} attributes */
export const button = (label, onclick, attributes = {}) => h('button', { type: 'button', onclick, ...attributes }, label);

/** @param {string} label @param {import('./icons.js').Icon} name @param {() => unknown} onclick */
export const iconButton = (label, name, onclick) => h('button', { type: 'button', class: 'plain', title: label, 'aria-label': label, onclick }, icon(name));

/** @param {string} text @param {string} tone is "good", "warn", "bad", "accent" or empty. */
export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text);

/** @param {string | undefined} text */
export const code = (text) => text && h('code', {}, text);

/** @param {Content} content */
export const detail = (content) => h('small', {}, content);

/** @param {string | undefined} time */
export const when = (time) => h('time', { datetime: time, title: moment(time) }, relative(time));

/** @param {string} label @param {Content} value @param {Content} note @param {string} tone */
export const stat = (label, value, note, tone = '') => h('div', { class: `stat ${tone}` }, h('span', {}, label), h('strong', {}, value), detail(note));

/** Lists the facts that have a value. @param {[string, Content][]} pairs */
export const facts = (pairs) => h('dl', { class: 'facts' },
  pairs.filter(([, value]) => value || value === 0).map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));

/** @param {string} tone @param {Content[]} content */
export const notice = (tone, ...content) => h('div', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : undefined, 'data-key': `notice ${tone}` },
  icon(tone === 'good' ? 'check' : tone ? 'alert' : 'info'), h('div', {}, ...content));

/** @param {string[] | undefined} warnings */
export const partial = (warnings) => warnings?.length ? notice('warn', h('b', {}, 'This is incomplete. '), warnings.map(sentence).join(' ')) : null;

/** @param {string} title @param {Content} text */
export const empty = (title, text) => h('div', { class: 'state', 'data-key': 'empty' }, h('h3', {}, title), h('p', {}, text));

export const loading = () => h('div', { class: 'state loading', role: 'status', 'data-key': 'loading' }, 'Loading…');

/** @param {unknown} error */
export const reasonOf = (error) => sentence(error instanceof Error ? error.message : String(error));

/** @param {unknown} error @param {Content} action */
export const failure = (error, action = null) =>
  h('div', { class: 'state bad', role: 'alert', 'data-key': 'failure' }, icon('alert'), h('h3', {}, 'This cannot be shown'), h('p', {}, reasonOf(error)), action);
