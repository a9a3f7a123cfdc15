// Charts: lines over the last minutes, and bars by the hour.
/** @import { Sample } from '../core/cluster.js' */
/** @import { Content } from '../core/dom.js' */
import { h, svg } from '../core/dom.js';
import { compact, count, duration, moment } from '../core/format.js';
import { card, empty } from './parts.js';

/** @typedef {[label: string, tone: string]} Series */

const leastSpan = 20_000;
// Samples further apart than this are not joined: the tab was hidden between them.
const longestStep = 15_000;
const hour = 3_600_000;
const leastHours = 24;
const mostHours = 31 * 24;

/** Returns a round number, of which half is whole, at or above n. @param {number} n */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 10)));
  return ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= n) ?? 10) * unit;
}

/** @param {Series[]} series */
const legend = (series) => h('div', { class: 'legend' }, series.map(([label, tone]) => h('span', { class: tone }, label)));

/** @param {string} label @param {number} top @param {string[]} times @param {Content} marks lie in a square of 100. */
const plot = (label, top, times, marks) => h('div', { class: 'chart' },
  h('div', { class: 'values' }, [top, top / 2, 0].map((value) => h('span', {}, compact(value)))),
  svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': label }, svg('path', { class: 'grid', d: 'M0 0h100M0 50h100M0 100h100' }), marks),
  h('div', { class: 'times' }, times.map((time) => h('span', {}, time))));

/** @param {string} title @param {Sample[]} samples @param {[...Series, keyof Sample][]} series */
function lineChart(title, samples, series) {
  const end = samples.at(-1)?.time ?? 0;
  const span = Math.max(end - (samples[0]?.time ?? 0), leastSpan);
  const top = ceiling(Math.max(0, ...series.flatMap(([, , key]) => samples.map((sample) => sample[key] ?? 0))));
  const lines = series.map(([, tone, key]) => {
    /** @type {[x: string, y: string][][]} */
    const runs = [];
    samples.forEach((sample, i) => {
      const value = sample[key];
      if (value === undefined) return;
      if (samples[i - 1]?.[key] === undefined || sample.time - samples[i - 1].time > longestStep) runs.push([]);
      runs.at(-1)?.push([(100 - (100 * (end - sample.time)) / span).toFixed(2), (100 - (100 * value) / top).toFixed(2)]);
    });
    return svg('g', { class: tone },
      svg('path', { class: 'area', d: runs.map((run) => `M${run[0][0]},100L${run.join(' ')}V100z`).join('') }),
      svg('path', { class: 'line', d: runs.map((run) => `M${run.join(' ')}h0`).join('') }));
  });
  const label = `${title}, now: ${series.map(([name, , key]) => `${name} ${count(samples.at(-1)?.[key])}`).join(', ')}`;
  return card(title, legend(series.map(([name, tone]) => [name, tone])),
    plot(label, top, [`${duration(span)} ago`, `${duration(span / 2)} ago`, 'now'], lines.reverse()));
}

/** @param {Sample[]} samples */
export const liveCharts = (samples) => h('div', { class: 'columns', 'data-key': 'charts' },
  lineChart('Messages a second', samples, [['In', 'accent', 'enqueued'], ['Out', 'good', 'acknowledged']]),
  lineChart('Depth', samples, [['Ready', 'accent', 'ready'], ['In process', 'good', 'inProcess'], ['Scheduled', 'warn', 'scheduled']]));

/** @param {Api['Hour'][]} all */
export function historyChart(all) {
  const end = Math.max(Math.floor(Date.now() / hour) * hour, ...all.map((item) => Date.parse(item.start))) + hour;
  const hours = all.filter((item) => Date.parse(item.start) >= end - mostHours * hour);
  if (!hours.length) return card('By the hour', null, empty('No history', 'Hours with traffic appear here, for counter_history_days.'));
  /** @type {[...Series, 'enqueued' | 'acknowledged' | 'dead'][]} */
  const series = [['In', 'accent', 'enqueued'], ['Out', 'good', 'acknowledged'], ['Dead', 'bad', 'dead']];
  const span = Math.max(end - Date.parse(hours[0].start), leastHours * hour);
  const top = ceiling(Math.max(...hours.flatMap((item) => series.map(([, , key]) => item[key]))));
  const width = (100 * hour) / span / (series.length + 1);
  const bars = hours.map((item) => svg('g', {},
    svg('title', {}, `${moment(item.start)}: ${series.map(([label, , key]) => `${label} ${count(item[key])}`).join(', ')}`),
    series.map(([, tone, key], i) => {
      const height = (100 * item[key]) / top;
      return svg('rect', { class: tone, x: 100 - (100 * (end - Date.parse(item.start))) / span + (i + 0.5) * width, y: 100 - height, width, height });
    })));
  return card('By the hour', legend(series.map(([name, tone]) => [name, tone])),
    plot('Messages by the hour', top, [`${duration(span)} ago`, `${duration(span / 2)} ago`, 'now'], bars));
}
