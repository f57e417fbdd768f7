// Builds elements. Strings only ever become text nodes, so nothing that a user wrote can become markup.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value); // The policy forbids the attribute.
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function h(tagAndClasses, properties, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const element = fill(document.createElement(tag), properties, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

// Replaces the content, and keeps the focus and the scroll positions where they were.
export function render(container, ...children) {
  const key = container.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...container.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  container.replaceChildren(...present(children));
  container.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  if (key) [...container.querySelectorAll("a, button")].find((each) => identity(each) === key)?.focus({ preventScroll: true });
}

const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

let toastTimer;
export function toast(text, isError = false) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  element.className = isError ? "shown bad" : "shown";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.className = ""), isError ? 8000 : 2500);
}

// A form in a modal. Resolves with what `submit` returns, or with null if it is dismissed.
export function modal({ title, action, kind = "primary", submit = () => true, onError }, ...content) {
  return new Promise((resolve) => {
    const problem = h("p.problem", { role: "alert" });
    const confirm = h(`button.${kind}`, {}, action);
    async function onsubmit(event) {
      event.preventDefault();
      confirm.disabled = true;
      try {
        resolve(await submit(event.target));
        dialog.close();
      } catch (error) {
        problem.textContent = onError?.(error) ? "" : error.message;
      }
      confirm.disabled = false;
    }
    const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const dialog = h(
      "dialog",
      { "aria-label": title, onclose: () => (dialog.remove(), resolve(null)) },
      h("form", { onsubmit }, h("h2", {}, title), content, problem, h("div.actions.end", {}, cancel, confirm)),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}
