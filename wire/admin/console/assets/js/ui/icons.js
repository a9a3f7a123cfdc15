// Line icons on a grid of 16.
import { svg } from '../core/dom.js';

const shapes = {
  overview: 'M1.5 8.5h3l2-5.5 3 10 2-4.5h3',
  queue: 'M2.5 4h11M2.5 8h11M2.5 12h7',
  topic: 'M2 8h4m0 0c4 0 2-4.5 8-4.5M6 8h8M6 8c4 0 2 4.5 8 4.5',
  subscription: 'M3 3v4a3 3 0 0 0 3 3h7m-3-3 3 3-3 3',
  dead: 'M2 3h12v3H2zM3 6v7h10V6M6.5 9h3',
  connections: 'M6 2v3m4-3v3M4 5h8v2a4 4 0 0 1-8 0zM8 11v3',
  transactions: 'M2.5 5h11L11 2.5M13.5 11h-11L5 13.5',
  bridges: 'M1.5 10.5h13M4 3v10m8-10v10M1.5 7 4 4c2 4.5 6 4.5 8 0l2.5 3',
  users: 'M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.5c.5-4.5 9.5-4.5 10 0',
  theme: 'M13.5 9.5a5.7 5.7 0 1 1-7-7 5.5 5.5 0 0 0 7 7z',
  keys: 'M1.5 4h13v8h-13zM5 9.5h6M4.5 6.5h.1M8 6.5h.1m3.3 0h.1',
  leave: 'M6.5 2.5H3v11h3.5M7 8h7m-2.5-2.5L14 8l-2.5 2.5',
  alert: 'M8 2.2 14.5 13.5h-13zM8 6.5v3m0 2v.1',
  info: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 7.5V11m0-6v.1',
  check: 'm3 8.5 3.5 3.5L13 4.5',
  close: 'm4 4 8 8m0-8-8 8',
};

/** @typedef {keyof typeof shapes} Icon */

/** @param {Icon} name */
export const icon = (name) => svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': true }, svg('path', { d: shapes[name] }));
