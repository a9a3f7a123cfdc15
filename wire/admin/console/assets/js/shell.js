// The frame around every page: navigation, the cluster's health and the caller.
import { cluster, followCluster, watchCluster } from './core/cluster.js';
import { h, patch } from './core/dom.js';
import { compact } from './core/format.js';
import { currentRoute } from './core/router.js';
import { toggleTheme } from './core/theme.js';
import { health } from './health.js';
import { listenForKeys, showKeys } from './keys.js';
import { sections } from './sections.js';
import { closeDialogs } from './ui/dialog.js';
import { icon } from './ui/icons.js';
import { empty, iconButton } from './ui/parts.js';

/** @param {HTMLElement} screen @param {Api['Caller']} caller @param {AbortSignal} signal @param {() => void} logOut */
export function openShell(screen, caller, signal, logOut) {
  const allowed = sections.filter((section) => caller[section.role]);
  const nav = h('nav', { 'aria-label': 'Pages' });
  const pulse = h('div', { class: 'pulse' });
  const banner = h('div', { class: 'banner', 'aria-live': 'polite' });
  const main = h('main', { tabindex: -1 });
  screen.replaceChildren(h('div', { class: 'shell' },
    h('aside', {},
      h('a', { class: 'brand', href: '#/' }, h('img', { src: 'icon.svg', alt: '' }), 'Quorate'),
      nav, pulse,
      h('footer', {},
        h('span', { title: caller.guest ? 'The cluster has no users, and you are on its machine.' : caller.roles.join(', ') }, caller.user),
        iconButton('Light or dark', 'theme', toggleTheme), iconButton('Keyboard shortcuts', 'keys', () => showKeys(allowed)),
        !caller.guest && iconButton('Log out', 'leave', logOut))),
    h('div', { class: 'content' }, banner, main)));

  function showFrame() {
    const { overview } = cluster;
    patch(nav, allowed.map(({ step, title, icon: shape, count }) => {
      const n = overview && count?.(overview);
      return h('a', { href: `#/${step}`, 'aria-current': step === currentRoute().steps[0] ? 'page' : undefined }, icon(shape), title, n ? h('small', {}, compact(n)) : null);
    }));
    if (!caller.monitor) return;
    const { tone, word, alarm } = health();
    patch(pulse, h('b', { class: `dot ${tone}` }, word), overview && h('small', { title: `Quorate ${overview.status.version}` }, `as seen by ${overview.status.node}`));
    patch(banner, alarm);
    main.classList.toggle('stale', Boolean(cluster.error));
  }

  let visit = new AbortController();
  function showPage() {
    visit.abort();
    visit = new AbortController();
    closeDialogs();
    const route = currentRoute();
    const section = sections.find(({ step }) => step === route.steps[0]);
    document.title = `${section?.title ?? 'Not found'} · Quorate`;
    main.replaceChildren(h('div', { class: 'page' },
      !section ? empty('There is no such page', h('a', { href: '#/' }, 'Go to the overview'))
        : !caller[section.role] ? empty('Not for this user', `This page needs the role ${section.role}, which ${caller.user} lacks.`)
          : section.page({ ...route, caller, signal: AbortSignal.any([signal, visit.signal]) })));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    showFrame();
  }

  if (caller.monitor) followCluster(signal);
  watchCluster(signal, showFrame);
  listenForKeys(signal, allowed);
  addEventListener('hashchange', showPage, { signal });
  showPage();
}
