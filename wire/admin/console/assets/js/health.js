// Sums the cluster up in a word, and in a banner when something is wrong.
import { ApiError } from './core/api.js';
import { cluster, groupsOf } from './core/cluster.js';
import { h } from './core/dom.js';
import { clock, partitionName, sentence } from './core/format.js';
import { notice, reasonOf } from './ui/parts.js';

const list = new Intl.ListFormat('en-GB');

/** @param {string} tone @param {string} word @param {import('./core/dom.js').Content[]} text */
const alarmed = (tone, word, ...text) => ({ tone, word, alarm: notice(tone, h('b', {}, `${word}. `), ...text) });

/** @returns {{tone: string, word: string, alarm?: HTMLElement}} */
export function health() {
  const { error, overview, heard } = cluster;
  const status = overview?.status;
  if (error instanceof ApiError && error.refused) return alarmed('bad', 'Refused', reasonOf(error));
  if (error) {
    const others = status ? otherConsoles(status) : [];
    return alarmed('bad', 'Out of touch', status ? `${status.node} last answered at ${clock(heard)}.` : reasonOf(error), ' The console keeps trying.',
      others.length > 0 && [' It is also on ', ...others.flatMap((link, i) => [i > 0 && ', ', link]), '.']);
  }
  if (!status) return { tone: '', word: 'Connecting' };
  const reason = sentence(status.reason ?? '');
  if (status.cause === 'no-quorum') return alarmed('bad', 'No quorum', reason.replace(/^No quorum: /, ''), ' What was confirmed is kept, and work resumes when a majority is back.');
  if (!status.ready) return alarmed('warn', status.cause === 'draining' ? 'Draining' : 'Not ready', reason);
  const groups = groupsOf(status);
  const leaderless = groups.filter((p) => !p.leader).map(partitionName);
  if (leaderless.length) return alarmed('bad', 'No leader', `${list.format(leaderless)} cannot serve until a majority of the replicas has elected one.`);
  const down = status.nodes.filter((node) => !node.alive).map((node) => node.name);
  if (down.length) return alarmed('warn', 'Degraded', `${list.format(down)} ${down.length > 1 ? 'are' : 'is'} down. Every partition has a leader.`);
  const faults = groups.flatMap((p) => p.faults.map(({ node, reason: why }) => `${partitionName(p)} on ${node}: ${why}`));
  if (faults.length) return alarmed('warn', 'Degraded', sentence(faults[0]), faults.length > 1 && ` The map shows ${faults.length - 1} more.`);
  if (groups.some((p) => p.joining.length || p.missing.length)) return { tone: 'warn', word: 'Rebuilding' };
  return { tone: 'good', word: 'Healthy' };
}

/** @param {Api['Status']} status */
function otherConsoles(status) {
  /** @param {Api['Node'] | undefined} node */
  const urlOf = (node) => URL.parse(`${location.protocol}//${node?.address}/`);
  // A page that did not come from the client port came from admin_listen, which nodes are likely to share.
  const ownPort = urlOf(status.nodes.find((node) => node.id === status.node_id))?.port;
  return status.nodes.filter((node) => node.alive && node.id !== status.node_id).flatMap((node) => {
    const url = urlOf(node);
    if (!url) return [];
    if (ownPort !== location.port) url.port = location.port;
    url.hash = location.hash;
    return [h('a', { href: url.href }, node.name)];
  });
}
