// What this browser remembers. Where it allows no storage, that lasts until the page is left.

const unsaved = new Map();

export function recall(name, storage = "localStorage") {
  try {
    return unsaved.has(name) ? unsaved.get(name) : JSON.parse(window[storage].getItem(`minutebook.${name}`));
  } catch {
    return null;
  }
}

export function remember(name, value, storage = "localStorage") {
  try {
    if (value == null) window[storage].removeItem(`minutebook.${name}`);
    else window[storage].setItem(`minutebook.${name}`, JSON.stringify(value));
  } catch {
    unsaved.set(name, value);
  }
}

export function whenAnotherTabChanges(name, listener) {
  addEventListener("storage", ({ key }) => (key === null || key === `minutebook.${name}`) && listener());
}
