// The map: a column for each node and a row for each partition, along which its leader's mark slides.
import { change, path } from '../../core/api.js';
import { groupsOf } from '../../core/cluster.js';
import { h } from '../../core/dom.js';
import { compact, partitionName, sentence } from '../../core/format.js';
import { ask } from '../../ui/dialog.js';
import { badge, button, card, detail, empty } from '../../ui/parts.js';

/** @param {Api['Status']} status @param {boolean} admin */
export function clusterMap(status, admin) {
  const { controller } = status;
  const nodes = status.nodes.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  const groups = groupsOf(status);
  if (!groups.length) return card('Nodes and partitions', null, empty('The cluster has not formed', sentence(status.reason ?? '')));
  return card('Nodes and partitions',
    controller.paused ? badge('Moves are paused', 'warn') : !controller.settled && status.ready && badge('Moving', 'accent'),
    h('div', { class: 'map', role: 'table', 'aria-label': 'Replicas by partition and node', '--nodes': nodes.length },
      h('div', { role: 'row', class: 'nodes' }, h('div', { role: 'columnheader' }, h('span', { class: 'unseen' }, 'Partition')), nodes.map((node) => nodeHeader(node, groups, admin))),
      groups.map((group) => groupRow(group, nodes, admin))),
    controller.waiting && h('p', { class: 'footnote' }, sentence(controller.waiting)));
}

/** @param {Api['Node']} node @param {Api['Partition'][]} groups @param {boolean} admin */
function nodeHeader(node, groups, admin) {
  const leads = groups.filter((group) => group.leader === node.name).length;
  const active = node.state === 'active';
  const name = h('b', { class: `dot ${!node.alive ? 'bad' : active ? 'good' : 'warn'}` }, node.name);
  return h('div', { role: 'columnheader', 'data-key': node.id, 'data-node': node.name, title: node.address },
    admin ? h('button', { type: 'button', class: 'plain', title: `${active ? 'Drain' : 'Undrain'} ${node.name}`, onclick: () => askToDrain(node) }, name) : name,
    detail([!node.alive ? 'down' : active ? `leads ${leads}` : node.state, node.zone && ` · ${node.zone}`]));
}

/** @param {Api['Partition']} group @param {Api['Node'][]} nodes @param {boolean} admin */
function groupRow(group, nodes, admin) {
  const leader = nodes.findIndex((node) => node.name === group.leader);
  return h('div', { role: 'row', 'data-key': group.id, 'data-leader': group.leader },
    h('div', { role: 'rowheader' }, h('b', {}, partitionName(group)),
      group.leader ? detail(group.in_memory ? 'in memory' : `term ${group.term}`) : h('small', { class: 'bad' }, 'no leader')),
    nodes.map((node) => h('div', { role: 'cell', 'data-key': node.id, 'data-node': node.name }, replica(group, node, admin))),
    leader >= 0 && h('span', { class: 'crown', 'aria-hidden': true, '--column': leader }, h('span', { class: 'replica' }, 'Leader')));
}

/** @param {Api['Partition']} group @param {Api['Node']} node @param {boolean} admin */
function replica(group, node, admin) {
  /** @param {string} style @param {string} text @param {string} [title] */
  const mark = (style, text, title) => h('span', { class: `replica ${style}`, title }, text);
  const joining = group.joining.find((j) => j.node === node.name);
  const fault = group.faults.find((f) => f.node === node.name);
  if (!joining && !group.replicas.includes(node.name)) return null;
  if (!node.alive) return mark('bad', 'Down');
  if (fault) return mark('bad', 'Faulty', fault.reason);
  if (joining) return mark('warn joining', joining.installing_snapshot || !joining.entries_behind ? 'Copying' : `${compact(joining.entries_behind)} behind`, 'This replica is being rebuilt.');
  if (group.missing.includes(node.name)) return mark('bad', 'Lost', 'The node has lost its copy.');
  if (group.leader === node.name) return mark('', 'Leader');
  if (group.leaving.includes(node.name)) return mark('warn', 'Leaving');
  if (!admin || !group.leader) return mark('', 'Follower');
  return button('Follower', () => askToLead(group, node), { class: 'replica', title: `Make ${node.name} the leader` });
}

/** @param {Api['Partition']} group @param {Api['Node']} node */
const askToLead = (group, node) => ask({
  title: `Make ${node.name} the leader?`,
  text: `${partitionName(group)} pauses for a moment while ${group.leader} hands over. Clients stay connected.`,
  verb: 'Move the leader',
  async action() {
    await change('PUT', path`/partitions/${group.id || 'metadata'}/leader`, { node: node.name });
    return `${node.name} is to lead.`;
  },
});

/** @param {Api['Node']} node */
function askToDrain(node) {
  const drain = node.state === 'active';
  ask({
    title: `${drain ? 'Drain' : 'Undrain'} ${node.name}?`,
    text: drain ? 'Its clients, leads and replicas move to the other nodes, as far as those can take them.' : 'It takes clients, leads and replicas again.',
    verb: drain ? 'Drain' : 'Undrain',
    destroys: drain,
    async action() {
      await change('POST', path`/nodes/${node.id}/${drain ? 'drain' : 'undrain'}`);
      return `${node.name} is ${drain ? 'draining' : 'back at work'}.`;
    },
  });
}
