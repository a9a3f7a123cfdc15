// Edits a destination's settings. The node describes them, so a new one needs no change here.
import { change, get, path } from '../../core/api.js';
import { h, patch } from '../../core/dom.js';
import { plural, sentence } from '../../core/format.js';
import { poll } from '../../core/poll.js';
import { perform } from '../../ui/dialog.js';
import { input, select } from '../../ui/fields.js';
import { badge, button, code, detail, failure, loading, notice } from '../../ui/parts.js';

/** @typedef {Map<string, string | null>} Edits holds the unsaved values by key, with null for one to unset. */

/** @param {import('../../core/router.js').Visit} visit @param {string} id */
export function settingsTab({ signal, caller }, id) {
  const element = h('div', { class: 'live' }, loading());
  const inherited = id.startsWith('subscription:');
  const problem = h('div', { class: 'problem' });
  /** @type {Edits} */
  const edits = new Map();
  // The answer that the form was made from. The same one again must not disturb somebody who is typing.
  let madeFrom = '';
  /** @param {AbortSignal} s @returns {Promise<[Page<Api['Descriptor']>, Api['Settings']]>} */
  const load = (s) => Promise.all([get('/descriptors', s, { limit: 1000 }), get(path`/destinations/${id}/settings`, s)]);

  /** @param {Event} event */
  function save(event) {
    event.preventDefault();
    if (!edits.size) return;
    const [set, unset] = [[...edits].filter(([, value]) => value !== null), [...edits].filter(([, value]) => value === null)];
    perform(async () => {
      await change('PATCH', path`/destinations/${id}/settings`, { set: Object.fromEntries(set), unset: unset.map(([key]) => key) });
      forget();
      return `Saved ${plural(set.length + unset.length, 'setting')}.`;
    }, (reason) => patch(problem, notice('bad', reason)));
  }

  function forget() {
    edits.clear();
    madeFrom = '';
    patch(problem);
  }

  /** @param {[Page<Api['Descriptor']>, Api['Settings']]} answer */
  function show(answer) {
    if (madeFrom === JSON.stringify(answer)) return;
    madeFrom = JSON.stringify(answer);
    const [descriptors, { destination, settings }] = answer;
    const pending = h('span');
    const discard = button('Discard', () => {
      forget();
      show(answer);
    });
    const bar = h('footer', { class: 'savebar' }, problem, pending, discard, h('button', { class: 'primary' }, 'Save'));
    function edited() {
      bar.hidden = !edits.size;
      pending.textContent = `Not saved: ${[...edits.keys()].join(', ')}`;
    }
    edited();
    const focused = document.activeElement?.id;
    const rows = descriptors.items.flatMap((descriptor) => settings.filter(({ key }) => key === descriptor.key)
      .map((setting) => settingRow(descriptor, setting, destination, edits, edited)));
    element.replaceChildren(h('form', { class: 'card settings', onsubmit: save },
      inherited && notice('', 'A subscription has the settings of its topic, ', code(destination), '.'),
      h('fieldset', { disabled: inherited || !caller.admin }, rows), bar));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  /** @param {unknown} error */
  function failed(error) {
    if (edits.size) return;
    madeFrom = '';
    element.replaceChildren(failure(error));
  }

  poll({ signal, every: 0, load, loaded: show, failed });
  return element;
}

/** @param {Api['Descriptor']} descriptor @param {Api['Setting']} setting @param {string} destination @param {Edits} edits @param {() => void} edited */
function settingRow({ key, kind, choices, meaning, known_as: knownAs, default: usual }, { value, source }, destination, edits, edited) {
  const id = `setting-${key}`;
  const shown = edits.get(key) ?? value;
  const control = kind === 'bool' || kind === 'choice'
    ? select(key, kind === 'bool' ? ['true', 'false'] : choices, shown, { id })
    : input(key, { id, value: shown, list: `${id}-choices`, placeholder: usual || 'not set' });
  const origin = h('div', { class: 'origin' });
  const own = source === destination;

  function showOrigin() {
    patch(origin, edits.has(key) ? badge(edits.get(key) === null ? 'To be unset' : 'Changed', 'warn')
      : own ? [badge('Set here', 'accent'), button('Unset', () => edit(null), { class: 'link', 'aria-label': `Unset ${key}` })]
        : source ? badge(`From ${source}`) : detail('Default'));
  }
  /** @param {string | null} to */
  function edit(to) {
    if (to === value || (to === null && !own)) edits.delete(key);
    else edits.set(key, to);
    control.focus();
    showOrigin();
    edited();
  }
  // An empty box stands for the default, unless the setting can itself be empty.
  control.oninput = () => edit(control.value.trim() || (usual || own ? null : ''));
  showOrigin();
  return h('div', { class: 'setting' },
    h('label', { for: id, title: knownAs && `Also known as: ${knownAs}` }, code(key), detail(sentence(meaning))),
    control, h('datalist', { id: `${id}-choices` }, choices.map((choice) => h('option', { value: choice }))), origin);
}
