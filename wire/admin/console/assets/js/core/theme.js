// Light or dark: the system's choice, until the user makes one.

const key = 'quorate.theme';

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(key) ?? '';
}

export function toggleTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (localStorage.getItem(key) ?? system) === 'dark' ? 'light' : 'dark';
  if (next === system) localStorage.removeItem(key);
  else localStorage.setItem(key, next);
  applyTheme();
}
