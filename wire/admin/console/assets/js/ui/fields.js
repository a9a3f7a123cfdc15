// The controls of forms and filters.
/** @import { Attributes, Content } from '../core/dom.js' */
import { h } from '../core/dom.js';

const typingPause = 150;

/** @param {string} name @param {Attributes} attributes */
export const input = (name, attributes = {}) => h('input', { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });

/** @param {string} name @param {(string | [value: string, label: string])[]} options @param {string} chosen @param {Attributes} attributes */
export const select = (name, options, chosen = '', attributes = {}) => h('select', { name, ...attributes },
  options.map((option) => (typeof option === 'string' ? [option, option] : option)).map(([value, label]) => h('option', { value, selected: value === chosen }, label)));

/** @param {string} label @param {HTMLElement} control @param {Content} hint */
export const field = (label, control, hint = '') => h('label', { class: 'field' }, h('span', {}, label), control, hint && h('small', {}, hint));

/** @param {Content[]} fields */
export const fieldRow = (...fields) => h('div', { class: 'fields' }, ...fields);

/** A row of choices of which one is on. @param {string} name @param {[value: string, label: string][]} options @param {string} chosen @param {(value: string) => void} choose */
export const segments = (name, options, chosen, choose) => h('div', { class: 'segments', role: 'radiogroup', 'aria-label': name },
  options.map(([value, label]) => h('label', {}, h('input', { type: 'radio', name, value, checked: value === chosen, onchange: () => choose(value) }), label)));

/** @param {AbortSignal} signal @param {string} label @param {string | undefined} value @param {(text: string) => void} search */
export function searchBox(signal, label, value, search) {
  let timer = 0;
  const box = input('search', { type: 'search', value, placeholder: label, 'aria-label': label });
  box.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || search(box.value.trim()), typingPause);
  };
  return box;
}
