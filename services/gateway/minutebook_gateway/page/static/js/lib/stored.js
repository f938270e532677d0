// What this browser remembers. Where it allows no storage, that lasts until the tab is closed.

const unsaved = new Map();

export function recall(name) {
  try {
    return unsaved.has(name) ? unsaved.get(name) : JSON.parse(localStorage.getItem(`minutebook.${name}`));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    if (value == null) localStorage.removeItem(`minutebook.${name}`);
    else localStorage.setItem(`minutebook.${name}`, JSON.stringify(value));
  } catch {
    unsaved.set(name, value);
  }
}

export function whenAnotherTabChanges(name, listener) {
  addEventListener("storage", ({ key }) => (key === null || key === `minutebook.${name}`) && listener());
}
