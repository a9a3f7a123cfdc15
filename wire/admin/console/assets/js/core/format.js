// Writes numbers for people.

export const unknown = '–';

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number | null | undefined} n */
export const count = (n) => (n === null || n === undefined ? unknown : whole.format(n));

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number | null | undefined} n */
export const rate = (n) => (n && n < 10 ? n.toFixed(1) : count(n));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number | undefined} n */
export function bytes(n) {
  if (n === undefined) return unknown;
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(Math.round(millis / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${count(seconds / 86_400)} d`;
}

/** @param {string | undefined} time */
export function relative(time) {
  if (!time) return unknown;
  const millis = Date.now() - Date.parse(time);
  if (Math.abs(millis) < 2000) return 'just now';
  return millis > 0 ? `${duration(millis)} ago` : `in ${duration(-millis)}`;
}

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString('en-GB');

/** @param {string | undefined} time */
export const moment = (time) => time && new Date(time).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

/** The API's errors begin in lower case, often with a key, which must stay as it is. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, '.');

/** @param {Api['Destination']} d */
export const destinationName = (d) => d.name || `Subscriber of ${d.topic}`;

/** @param {Api['Partition']} p */
export const partitionName = (p) => (p.id === 0 ? 'Metadata' : p.name || `Partition ${p.id}`);
