// Builds elements. A string only ever becomes a text node, so users' text stays text.

export const $ = (selector, within = document) => within.querySelector(selector);

/** `h("p.muted", {title}, "text", child)`. Children may be nested lists; empty ones are dropped. */
export function h(kind, ...parts) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (parts[0]?.constructor === Object) Object.assign(element, parts.shift());
  return put(element, parts);
}

export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const button = (label, onclick, kind = "button") =>
  h(kind, { type: "button", onclick }, label);

/** Sets the choices of a select or datalist, and keeps what was chosen if it is still there. */
export function offer(select, values, chosen = select.value) {
  put(select, values.map((value) => new Option(value, value, false, value === chosen)));
}

export function table(headings, rows) {
  const head = h("tr", headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))));
  return h("div.table", { tabIndex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

/** In a text area Enter submits too, and Shift+Enter breaks the line. */
export function onSubmit(form, act) {
  form.onsubmit = (event) => {
    event.preventDefault();
    act();
  };
  form.onkeydown = (event) => {
    const plainEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (plainEnter && event.target.matches("textarea")) {
      event.preventDefault();
      form.requestSubmit();
    }
  };
}
