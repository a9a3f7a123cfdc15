// Finds out who is there, and shows the login or the console.
import { ApiError, apiEvents, change, get, keepToken } from './core/api.js';
import { h } from './core/dom.js';
import { poll } from './core/poll.js';
import { applyTheme } from './core/theme.js';
import { loginPage } from './pages/login.js';
import { openShell } from './shell.js';
import { closeDialogs, perform, toasts } from './ui/dialog.js';
import { failure, loading } from './ui/parts.js';

const screen = h('div', { class: 'screen' }, loading());
let showing = new AbortController();

/** Ends all that the screen was doing, and returns the signal of what comes next. */
function clearScreen() {
  showing.abort();
  showing = new AbortController();
  closeDialogs();
  return showing.signal;
}

/** @param {string} note */
function showLogin(note) {
  clearScreen();
  keepToken('');
  document.title = 'Log in · Quorate';
  screen.replaceChildren(loginPage(note, enter));
  screen.querySelector('input')?.focus();
}

/** If the cluster cannot end the token, the page says so and stays: a copy of the token would go on working. */
const logOut = () => perform(async () => {
  await change('POST', '/logout');
  showLogin('');
  return 'Logged out.';
});

/** @param {Api['Caller']} caller */
function enter(caller) {
  const signal = clearScreen();
  apiEvents.addEventListener('unauthorized', () => showLogin(caller.guest ? 'The cluster now has users.' : 'Your login has ended.'), { signal });
  openShell(screen, caller, signal, logOut);
}

applyTheme();
document.body.append(screen, toasts);
poll({
  signal: showing.signal,
  every: 0,
  load: (signal) => /** @type {Promise<Api['Caller']>} */ (get('/whoami', signal)),
  loaded: enter,
  failed: (error) => (error instanceof ApiError && error.status === 401 ? showLogin('') : screen.replaceChildren(failure(error))),
});
