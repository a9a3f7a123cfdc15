// Trades a password for a token, which lasts as long as the tab.
import { change, keepToken } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { field, input } from '../ui/fields.js';
import { notice, reasonOf } from '../ui/parts.js';

/** @param {string} note @param {(caller: Api['Caller']) => void} enter */
export function loginPage(note, enter) {
  const user = input('user', { required: true, autocomplete: 'username' });
  const password = input('password', { required: true, type: 'password', autocomplete: 'current-password' });
  const problem = h('div', { class: 'problem' }, note && notice('', note));
  const submit = h('button', { class: 'primary' }, 'Log in');

  /** @param {Event} event */
  async function logIn(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = 'true';
    try {
      /** @type {Api['Token']} */
      const { token, caller } = await change('POST', '/login', { user: user.value, password: password.value });
      keepToken(token);
      enter(caller);
    } catch (error) {
      patch(problem, notice('bad', reasonOf(error)));
      password.select();
    }
    submit.ariaBusy = null;
  }

  return h('main', { class: 'login' }, h('form', { class: 'card', onsubmit: logIn },
    h('h1', { class: 'brand' }, h('img', { src: 'icon.svg', alt: '' }), 'Quorate'),
    field('User', user), field('Password', password), problem, submit));
}
