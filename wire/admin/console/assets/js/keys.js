// Keyboard shortcuts. All that they do can also be reached with Tab.
/** @import { Section } from './sections.js' */
import { h } from './core/dom.js';
import { toggleTheme } from './core/theme.js';
import { openDialog } from './ui/dialog.js';
import { facts } from './ui/parts.js';

const chordMillis = 1500;

/** @param {Section[]} sections */
export function showKeys(sections) {
  /** @type {[string, string][]} */
  const keys = [
    ['Search, or type a selector', '/'], ['Next and previous row', 'j k'], ['Previous and next page', '[ ]'], ['Light or dark', 't'],
    ['Leave a box or a dialog', 'Esc'], ['This list', '?'],
    ...sections.map(({ title, key }) => /** @type {[string, string]} */ ([`Go to ${title.toLowerCase()}`, `g ${key}`])),
  ];
  openDialog('Keyboard shortcuts', 'keys', facts(keys.map(([what, how]) => [what, how.split(' ').map((key) => h('kbd', {}, key))])));
}

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement | null} */
const find = (selector, within = document) => within.querySelector(selector);

/** @param {number} step */
function moveRow(step) {
  const rows = [...document.querySelectorAll('main tbody tr')].filter((row) => find('a, button', row));
  const next = rows[Math.max(rows.findIndex((row) => row.contains(document.activeElement)) + step, 0)];
  if (next) find('a, button', next)?.focus();
}

/** @param {AbortSignal} signal @param {Section[]} sections */
export function listenForKeys(signal, sections) {
  let chordUntil = 0;
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    '/': () => find('main input[type=search]')?.focus(),
    '[': () => find('main [data-shortcut="["]')?.click(),
    ']': () => find('main [data-shortcut="]"]')?.click(),
    '?': () => showKeys(sections),
    j: () => moveRow(1),
    k: () => moveRow(-1),
    t: toggleTheme,
    g: () => (chordUntil = Date.now() + chordMillis),
  };
  document.addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || find('dialog[open]')) return;
    if (target instanceof HTMLElement && target.matches('input:not([type=radio]), textarea, select')) {
      if (key !== 'Escape') return;
      event.preventDefault(); // which would empty a search box
      find('main')?.focus({ preventScroll: true });
      return;
    }
    const section = Date.now() < chordUntil && sections.find((s) => s.key === key);
    const action = section ? () => (location.hash = `#/${section.step}`) : actions[key];
    chordUntil = 0;
    if (!action) return;
    event.preventDefault();
    action();
  }, { signal });
}
