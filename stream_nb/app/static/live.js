// The Live page changes only what differs, so that a refresh undoes no scrolling or selecting.

const latest = new Map(); // For each output, what the server last rendered.

$(document).on("shiny:value", ".live .shiny-html-output", (event) => {
  event.preventDefault();
  const rendered = document.createElement("template");
  rendered.innerHTML = event.value?.html ?? "";
  latest.set(event.target, rendered.content);
  updateChildren(event.target, rendered.content);
});

// A card stands still while it is being read, and catches up afterwards.
function isBeingRead(card) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(card, true);
  return selected || card.querySelector("details[open]") !== null;
}
for (const type of ["selectionchange", "toggle"]) {
  document.addEventListener(type, () => latest.forEach((to, at) => updateChildren(at, to)), true);
}

function updateChildren(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, at) => {
    const present = parent.childNodes[at];
    if (present) update(present, node);
    else parent.append(node.cloneNode(true));
  });
}

function update(node, model) {
  if (node.nodeName !== model.nodeName) {
    node.replaceWith(model.cloneNode(true));
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== model.data) node.data = model.data;
  } else if (!(node.matches("figure") && node.classList.toggle("held", isBeingRead(node)))) {
    for (const name of node.getAttributeNames()) {
      if (!model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    updateChildren(node, model);
  }
}
