// Selects the view from the URL fragment, and manages the keyboard focus.

let openerId = "";

async function render() {
  const fragment = location.hash, { open, variant = "", on = index.targets[0], view } = getState();
  const list = getElement("list"), detail = getElement("detail"), wasOpen = !detail.hidden;
  getElement("timings-link").href = createLink({ open: "", variant: "", on: "", view: "timings" });
  if (!wasOpen) openerId = document.activeElement.id;
  const content = open ? await createJobView(open, variant, on) : view === "timings" ? createTimingsView() : null;
  if (fragment !== location.hash) return;
  detail.hidden = !(list.inert = Boolean(content));
  if (content) {
    const back = createElement("a", { id: "back", href: createListLink() }, "← Back to the list (Esc)");
    detail.replaceChildren(back, ...content);
    detail.scrollTo(0, 0);
    detail.focus();
    for (const line of [...detail.querySelectorAll(".marked")].reverse()) line.parentNode.scrollTop = line.offsetTop - 60;
  } else {
    renderList();
    if (wasOpen) (getElement(openerId) ?? getElement("rows")).focus({ preventScroll: true });
  }
}

getElement("title").append(document.title = `gpubuild report: ${index.title}`);
getElement("summary").append([
  `${formatCount(cells.reduce((sum, cell) => sum + cell.outputs.length, 0))} outputs`,
  `${formatCount(cells.filter((cell) => cell.passes.length).length)} changed by a pass`,
  `${formatCount(cells.filter((cell) => cell.failed).length)} failed`,
].join(", "));
for (const [id, values] of Object.entries(OPTIONS)) {
  getElement(id).append(...values.map((value) => createElement("option", {}, value)));
  getElement(id).onchange = ({ target: { value } }) => {
    // Selecting a metric sorts by it at once.
    const { sort, target } = getListState();
    const column = [sort, target, index.targets[0]].find((name) => index.targets.includes(name));
    location.assign(createLink({ [id]: value, page: 0, ...(id === "metric" && { sort: column }) }));
  };
}
getElement("filter").oninput = (event) => location.replace(createLink({ filter: event.target.value, page: 0 }));
document.onkeydown = (event) => {
  if (event.key === "Escape" && !getElement("detail").hidden) location.assign(createListLink());
};
window.onhashchange = render;
render();
