// Follows the cluster for as long as somebody is logged in, so that charts and events outlast a change of page.
import { get } from './api.js';
import { partitionName } from './format.js';
import { poll } from './poll.js';

/** @typedef {{time: number, enqueued?: number, acknowledged?: number, ready?: number, inProcess?: number, scheduled?: number}} Sample */
/** @typedef {{time: number, tone: string, text: string}} Happening */

const keptMillis = 5 * 60_000;
const keptHappenings = 50;
const updates = new EventTarget();

/** @type {{overview?: Api['Overview'], heard: number, error?: unknown, samples: Sample[], happenings: Happening[]}} */
export const cluster = { heard: 0, samples: [], happenings: [] };

/** Calls show now and after each poll. @param {AbortSignal} signal @param {() => void} show */
export function watchCluster(signal, show) {
  updates.addEventListener('update', show, { signal });
  show();
}

/** @param {AbortSignal} signal */
export function followCluster(signal) {
  Object.assign(cluster, { overview: undefined, error: undefined, samples: [], happenings: [] });
  poll({
    signal,
    every: 1000,
    load: (s) => /** @type {Promise<Api['Overview']>} */ (get('/overview', s)),
    loaded(overview) {
      const changes = cluster.overview ? differences(cluster.overview.status, overview.status) : [];
      cluster.happenings = [...changes.reverse(), ...cluster.happenings].slice(0, keptHappenings);
      // A sum that lacks a partition would be drawn as a fall.
      addSample(cluster.samples, isPartial(overview) ? {} : overview);
      Object.assign(cluster, { overview, heard: Date.now(), error: undefined });
      updates.dispatchEvent(new Event('update'));
    },
    failed(error) {
      cluster.error = error;
      addSample(cluster.samples, {});
      updates.dispatchEvent(new Event('update'));
    },
  });
}

/** A silent node takes only its connections from the sums, since others lead its partitions. @param {Api['Overview']} overview */
export const missingStats = (overview) => overview.warnings?.filter((warning) => !warning.startsWith('node ')) ?? [];

/** @param {Api['Overview']} overview */
export const isPartial = (overview) => missingStats(overview).length > 0 || overview.status.partitions.some((p) => !p.leader);

/** @param {Sample[]} samples @param {{rates?: Api['Rates'] | null, counts?: Api['Counts'] | null}} stats */
export function addSample(samples, { rates, counts }) {
  const time = Date.now();
  samples.push({ time, ...rates, ready: counts?.ready, inProcess: counts?.in_process, scheduled: counts?.scheduled });
  while (samples[0].time < time - keptMillis) samples.shift();
}

/** @param {Api['Status']} status */
export const groupsOf = (status) => (status.cluster_id ? [status.metadata, ...status.partitions] : []);

/** @param {Api['Status']} before @param {Api['Status']} after */
function differences(before, after) {
  /** @type {Happening[]} */
  const found = [];
  /** @param {string} tone @param {string} text */
  const add = (tone, text) => found.push({ time: Date.now(), tone, text });
  for (const node of after.nodes) {
    const was = before.nodes.find((n) => n.id === node.id);
    if (!was) add('good', `${node.name} joined`);
    else if (was.alive !== node.alive) add(node.alive ? 'good' : 'bad', `${node.name} is ${node.alive ? 'back' : 'down'}`);
    else if (was.state !== node.state) add('warn', `${node.name} is ${node.state}`);
  }
  for (const node of before.nodes) if (!after.nodes.some((n) => n.id === node.id)) add('warn', `${node.name} was removed`);
  for (const group of groupsOf(after)) {
    const was = groupsOf(before).find((p) => p.id === group.id);
    const name = partitionName(group);
    if (!was) continue;
    if (was.leader !== group.leader) add(group.leader ? 'accent' : 'bad', group.leader ? `${name} is now led by ${group.leader}` : `${name} has no leader`);
    for (const { node } of group.joining) if (!was.joining.some((j) => j.node === node)) add('warn', `${name} is being copied to ${node}`);
    for (const node of votersOf(group)) if (!votersOf(was).includes(node)) add('good', `${name} has a new replica on ${node}`);
  }
  return found;
}

/** @param {Api['Partition']} p */
const votersOf = (p) => p.replicas.filter((node) => !p.missing.includes(node) && !p.joining.some((j) => j.node === node));
