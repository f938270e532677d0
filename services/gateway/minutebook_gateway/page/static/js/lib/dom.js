// Builds elements. A string child is always a text node, so nobody's text can become markup.

/** `h("a.quiet", { href, onclick }, "words")`. The attributes may be left out, and empty children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  return filled(element, rest);
}

export function svg(tag, ...rest) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** Leaves alone the children that stay, so that they keep their focus, their selection and their scroll. */
export function arrange(parent, ...children) {
  const wanted = new Set(present(children));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** Gives a function that builds anew only when its facts have changed. */
export function remembering() {
  let known, built;
  return (facts, build) => {
    const now = JSON.stringify(facts);
    if (now !== known) [known, built] = [now, build()];
    return built;
  };
}

/** Runs `work` at the next frame, once, however often it is asked for before then. */
export function everyFrame(work) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      work();
    });
  };
}

export function newId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function filled(element, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}
