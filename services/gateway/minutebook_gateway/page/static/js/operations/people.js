// Users and their keys.

import { api, given } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, whole } from "../lib/format.js";
import { badge, button, choice, copyButton, field, section, table } from "../ui/controls.js";
import { ask, showDialog } from "../ui/dialog.js";
import { moreButton } from "../ui/menu.js";
import { tell } from "../ui/notices.js";
import { load, loading } from "../ui/states.js";

const ROLES = ["user", "auditor", "admin", "pending"].map((role) => [role]);
const TONES = { admin: "accent", auditor: "good", pending: "warn" };
const MOST_ROWS = 200;

export default function peopleView({ main, tools, name, signal }) {
  const place = h(".sheet-body", loading());
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: () => fill(place, lists()),
  });
  const changing = (change) => () => change().then(refresh);
  let users, keys;

  function refresh() {
    return load(place, "No people to show", async () => {
      [users, keys] = await Promise.all(
        ["/users", "/keys"].map(async (path) => (await api.get(path, {}, { signal })).data),
      );
      return lists();
    });
  }

  function lists() {
    const adding = button("Add a person", changing(addUser), { symbol: "plus" });
    const live = keys.filter((key) => !key.revoked_at);
    return [
      section(
        "People",
        adding,
        list("People", ["Name", "Email", "Role", "Since", ""], users, filter.value, (user) => userRow(user, changing)),
      ),
      section(
        "Keys",
        button(
          "Make a key",
          changing(() => makeKey(users)),
          { symbol: "key" },
        ),
        list("Keys", ["Account", "Label", "Id", "Made", ""], live, filter.value, (key) => keyRow(key, changing)),
      ),
    ];
  }

  name("People and keys");
  fill(tools, filter);
  fill(main, h(".sheet", place));
  refresh();
}

function list(label, headings, all, words, row) {
  const fits = ({ name, email, label, id }) =>
    [name, email, label, id].join(" ").toLowerCase().includes(words.trim().toLowerCase());
  const found = all.filter(fits);
  if (!found.length) return h("p.aside", words ? "None matches." : "There are none yet.");
  const more = found.length > MOST_ROWS && h("p.aside", `Filter to see the other ${whole(found.length - MOST_ROWS)}.`);
  return [table(label, headings, found.slice(0, MOST_ROWS).map(row)), more];
}

function userRow(user, changing) {
  const items = () => [
    { label: "Make a key", symbol: "key", action: changing(() => makeKey([user])) },
    { label: "Change the role", symbol: "people", action: changing(() => changeRole(user)) },
    user.email && { label: "Set a password", symbol: "lock", action: changing(() => setPassword(user)) },
    "-",
    { label: "Remove", symbol: "trash", danger: true, action: changing(() => removeUser(user)) },
  ];
  const name = h("strong.grow", user.name);
  return [
    name,
    user.email,
    badge(user.role, TONES[user.role]),
    moment(user.created_at),
    moreButton(`Options for ${user.name}`, items),
  ];
}

function keyRow(key, changing) {
  const revoking = button(
    "Revoke",
    changing(() => revoke(key)),
    { kind: "quiet" },
  );
  return [h("strong.grow", key.name), h("span.grow", key.label), h("code", key.id), moment(key.created_at), revoking];
}

const passwordField = (attributes) =>
  field("Password", "password", { type: "password", autocomplete: "new-password", ...attributes });

function addUser() {
  const fields = [
    field("Name", "name", { required: true }),
    field("Email", "email", { type: "email", required: true }),
    passwordField({ hint: "Without one, they get in by key alone." }),
    choice("Role", "role", ROLES),
  ];
  return ask("Add a person", fields, { verb: "Add", submit: (values) => api.post("/users", given(values)) });
}

function changeRole(user) {
  const submit = (values) => api.patch(`/users/${user.id}`, values);
  return ask(`Change ${user.name}'s role`, choice("Role", "role", ROLES, user.role), { verb: "Change", submit });
}

function setPassword(user) {
  const submit = (values) => api.patch(`/users/${user.id}`, values).then(() => tell("Password set"));
  const hint = "Their sessions will end. What is read with this password is recorded as your look.";
  return ask(`Set ${user.name}'s password`, passwordField({ required: true, hint }), { verb: "Set", submit });
}

function removeUser(user) {
  const words = h("p", "Their keys and sessions end at once. Their chats stay in the record.");
  return ask(`Remove ${user.name}?`, words, {
    verb: "Remove",
    danger: true,
    submit: () => api.delete(`/users/${user.id}`),
  });
}

async function makeKey(users) {
  const owners = users.map(({ id, name, email }) => [id, email ? `${name} (${email})` : name]);
  const hint = "What is read with a key that you make for someone else is recorded as your look.";
  const fields = [choice("For", "name", owners), field("Label", "label", { placeholder: "What it is for", hint })];
  const made = await ask("Make a key", fields, { verb: "Make", submit: (values) => api.post("/keys", given(values)) });
  if (!made) return;
  const secret = h(
    ".row",
    h("code.data.secret", made.key),
    copyButton("Copy the key", () => made.key),
  );
  showDialog("Here is the key", h(".stack", h("p", "Copy it now. It is shown only this once."), secret));
}

function revoke(key) {
  const words = h("p", `Whatever uses ${key.name}'s key ${key.label ?? key.id} stops working at once.`);
  return ask("Revoke this key?", words, { verb: "Revoke", danger: true, submit: () => api.delete(`/keys/${key.id}`) });
}
