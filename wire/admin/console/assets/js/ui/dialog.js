// Dialogs, and the report of what an action did.
/** @import { Content } from '../core/dom.js' */
import { ApiError, apiEvents } from '../core/api.js';
import { h, patch } from '../core/dom.js';
import { button, iconButton, notice, reasonOf } from './parts.js';

/** What to tell the user. A string reports success. @typedef {{tone: string, text: string}} Report */

const toastMillis = 6000;

export const toasts = h('div', { class: 'toasts', role: 'status' });

/** @param {string} tone @param {string} text */
function toast(tone, text) {
  const element = notice(tone, text, ' ');
  element.append(iconButton('Dismiss', 'close', () => element.remove()));
  toasts.append(element);
  if (tone === 'good') setTimeout(() => element.remove(), toastMillis);
}

/** @param {unknown} error */
const outcomeOf = (error) => reasonOf(error) + (error instanceof ApiError && !error.refused ? ' It may have taken effect all the same: check before you repeat it.' : '');

/**
 * Runs an action, and has the page load its stats again.
 * @param {() => Promise<string | Report>} action returns what to tell the user.
 * @param {(text: string) => void} failed
 * @returns {Promise<boolean>} whether it succeeded.
 */
export async function perform(action, failed = (text) => toast('bad', text)) {
  try {
    const report = await action();
    if (typeof report === 'string') toast('good', report);
    else toast(report.tone, report.text);
    return true;
  } catch (error) {
    failed(outcomeOf(error));
    return false;
  } finally {
    apiEvents.dispatchEvent(new Event('changed'));
  }
}

/** @param {string} title @param {string} style @param {Content[]} content */
export function openDialog(title, style, ...content) {
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { class: style, 'aria-label': title },
    h('header', {}, h('h2', {}, title), iconButton('Close', 'close', () => dialog.close())), ...content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}

/**
 * Asks before an action. A failure leaves the dialog open, with what was typed.
 * @param {object} question
 * @param {string} question.title
 * @param {Content} [question.text]
 * @param {Content} [question.fields]
 * @param {string} question.verb
 * @param {boolean} [question.destroys] makes Cancel the button that has the focus.
 * @param {() => Promise<string | Report>} question.action
 * @param {() => Promise<unknown> | undefined} [question.stop] ends the action early, if the dialog is closed while it runs.
 */
export function ask({ title, text, fields, verb, destroys, action, stop }) {
  const problem = h('div', { class: 'problem' });
  const submit = h('button', { class: destroys ? 'danger solid' : 'primary', autofocus: !destroys && !fields }, verb);
  const cancel = button('Cancel', () => dialog.close(), { autofocus: destroys });
  const form = h('form', {}, text && h('p', {}, text), fields, problem, h('footer', {}, cancel, submit));
  if (!destroys) form.querySelector('input, textarea')?.setAttribute('autofocus', '');
  const dialog = openDialog(title, '', form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = 'true';
    if (!stop) cancel.textContent = 'Close'; // what was asked for can no longer be called off
    patch(problem);
    const done = await perform(action, (reason) => (dialog.open ? patch(problem, notice('bad', reason)) : toast('bad', reason)));
    submit.ariaBusy = null;
    cancel.textContent = 'Cancel';
    if (done) dialog.close();
  };
  dialog.addEventListener('close', () => {
    if (submit.ariaBusy) stop?.()?.catch((error) => toast('bad', `It may not have stopped. ${reasonOf(error)}`));
  });
  return { dialog, submit };
}
