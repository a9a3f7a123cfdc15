// The cluster's users.
import { change, path } from '../core/api.js';
import { ask } from '../ui/dialog.js';
import { field, input, select } from '../ui/fields.js';
import { badge, button, detail, empty, heading } from '../ui/parts.js';
import { searchableTable } from '../ui/search.js';

const rolesHint = 'With commas. admin may do everything here, and monitor may look. Others are for the roles setting of destinations.';

/** @param {HTMLInputElement} roles */
const rolesOf = (roles) => roles.value.split(/[\s,]+/).filter(Boolean);

/** @param {boolean} allowed */
const digestSelect = (allowed) => select('digest', [['', 'Refused'], ['yes', 'Allowed, which stores a weaker key']], allowed ? 'yes' : '');

/** @param {import('../core/router.js').Visit} visit */
export const usersPage = (visit) => [
  heading('Users', 'Who may connect, and with which roles.', button('New user', () => askToCreate(visit.caller.guest), { class: 'primary' })),
  searchableTable(visit, 'Search by name', {
    target: '/users',
    key: (/** @type {Api['User']} */ u) => u.name,
    columns: [
      ['Name', (u) => [u.name, u.name === visit.caller.user && badge('You')]],
      ['Roles', (u) => (u.roles.length ? u.roles.map((role) => badge(role, role === 'admin' ? 'accent' : '')) : detail('none')), 'wide'],
      ['Digest login', (u) => (u.digest ? 'allowed' : 'refused')],
      ['Actions', (u) => [button('Edit', () => askToEdit(u), { class: 'small' }), button('Delete', () => askToDelete(u), { class: 'small danger' })], 'buttons'],
    ],
    none: () => empty('No users', 'Until there is one, guest may do everything, but only from a node’s own machine.'),
  }),
];

/** @param {boolean} first */
function askToCreate(first) {
  const name = input('name', { required: true });
  const password = input('password', { required: true, type: 'password', autocomplete: 'new-password' });
  const roles = input('roles', { value: first ? 'admin' : '' });
  const digest = digestSelect(false);
  ask({
    title: 'New user',
    text: first && 'The first user must be an admin. It ends the access of guest: yours, and that of every client that logs in as guest.',
    fields: [field('Name', name), field('Password', password), field('Roles', roles, rolesHint), field('OpenMQ’s digest login', digest)],
    verb: 'Create',
    async action() {
      await change('POST', '/users', { name: name.value, password: password.value, roles: rolesOf(roles), digest: Boolean(digest.value) });
      return `Created ${name.value}.`;
    },
  });
}

/** @param {Api['User']} user */
function askToEdit(user) {
  const roles = input('roles', { value: user.roles.join(', ') });
  const password = input('password', { type: 'password', autocomplete: 'new-password', placeholder: 'Unchanged' });
  const digest = digestSelect(user.digest);
  ask({
    title: `Edit ${user.name}`,
    fields: [field('Roles', roles, rolesHint), field('New password', password), field('OpenMQ’s digest login', digest)],
    verb: 'Save',
    async action() {
      if (!password.value && Boolean(digest.value) !== user.digest) throw new Error('The digest login changes only together with the password.');
      // Only what was edited is sent, since somebody else may have changed the rest since the dialog opened.
      await change('PATCH', path`/users/${user.name}`, {
        ...(rolesOf(roles).join() !== user.roles.join() && { roles: rolesOf(roles), if_roles: user.roles }),
        ...(password.value && { password: password.value, ...(Boolean(digest.value) !== user.digest && { digest: Boolean(digest.value) }) }),
      });
      return `Saved ${user.name}.`;
    },
  });
}

/** @param {Api['User']} user */
const askToDelete = ({ name }) => ask({
  title: `Delete ${name}?`,
  text: 'Its connections are closed, and it can no longer log in.',
  verb: 'Delete',
  destroys: true,
  async action() {
    await change('DELETE', path`/users/${name}`);
    return `Deleted ${name}.`;
  },
});
