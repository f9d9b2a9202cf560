// Shared helpers. The URL fragment holds the whole view state, so every view has a link.
// Names and messages come from users' files, so they are only ever appended as text.

const getElement = (id) => document.getElementById(id);
const index = JSON.parse(getElement("index").textContent);
const cells = index.rows.flatMap(([, , row]) => Object.values(row));
const formatCount = (number) => number.toLocaleString("en");
const formatSize = (size) => (size < 1024 ? `${size} B` : `${(size / 1024).toFixed(1)} KB`);
const formatFigures = (cell) => Object.entries(cell.figures).map(([name, n]) => `${formatCount(n)} ${name}`);
const getState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function createLink(changes) {
  const entries = Object.entries({ ...getState(), ...changes }).filter(([, value]) => value);
  return "#" + new URLSearchParams(entries);
}

const createDetailLink = (source, variant, target) => createLink({ open: source, variant, on: target });
const createListLink = () => createLink({ open: "", variant: "", on: "", view: "" });

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}
