// The table of shaders by targets, with its filters, sorting and pages.

const ROWS_PER_PAGE = 100;
const FILTERS = new Map([
  ["All shaders", () => true],
  ["Changed by a pass", (cell) => cell.passes.length],
  ["With warnings", (cell) => cell.warnings],
  ["Failed", (cell) => cell.failed],
  ...[...new Set(cells.flatMap((cell) => cell.passes))].sort()
    .map((name) => [name, (cell) => cell.passes.includes(name)]),
]);
const METRICS = ["size", ...new Set(cells.flatMap((cell) => Object.keys(cell.figures)))];
const OPTIONS = { target: ["All targets", ...index.targets], only: [...FILTERS.keys()], metric: METRICS };

// Returns the list's state, with a default for each missing or invalid value.
function getListState() {
  const { filter = "", sort = "", order = "", page, ...state } = getState();
  const selected = Object.entries(OPTIONS).map(([id, values]) => [id, values.includes(state[id]) ? state[id] : values[0]]);
  return { filter, sort, order, page: Math.max(0, parseInt(page) || 0), ...Object.fromEntries(selected) };
}

function selectRows({ filter, only, sort, order, metric }, targets) {
  const words = filter.toLowerCase().split(" ");
  const rows = index.rows.filter(([source, variant, row]) =>
    words.every((word) => `${source} ${variant}`.toLowerCase().includes(word)) &&
    targets.some((target) => row[target] && FILTERS.get(only)(row[target])));
  if (!targets.includes(sort)) return order ? rows.reverse() : rows;
  const getValue = ([, , row]) => (metric === "size" ? row[sort]?.outputs[0]?.size : row[sort]?.figures[metric]);
  // The largest value comes first, and a row without one comes last in both orders.
  return rows.sort((a, b) => {
    const [x, y] = [getValue(a), getValue(b)];
    return (x === undefined) - (y === undefined) || (order ? x - y : y - x) || 0;
  });
}

function createHeading(label, sort, state, targets) {
  const isActive = sort === (targets.includes(state.sort) ? state.sort : "");
  const isAscending = Boolean(sort) === Boolean(state.order);
  const href = createLink({ sort, order: isActive && !state.order ? "reversed" : "", page: 0 });
  return createElement("th", isActive ? { ariaSort: isAscending ? "ascending" : "descending" } : {},
    createElement("a", { href, id: `sort ${sort}` }, label, isActive && (isAscending ? " ▲" : " ▼")));
}

function createCell(source, variant, target, cell) {
  if (!cell) return createElement("td", {});
  const link = { href: createDetailLink(source, variant, target), id: JSON.stringify([source, variant, target]) };
  return createElement("td", {}, createElement("a", link,
    cell.failed && createElement("span", { className: "error" }, "failed"),
    cell.outputs.map((output) => createElement("div", {},
      formatSize(output.size), createElement("span", { className: "faint" }, ` ${output.format}`))),
    formatFigures(cell).map((text) => createElement("div", { className: "faint" }, text)),
    cell.warnings > 0 && createElement("div", { className: "warning" }, `warnings: ${cell.warnings}`),
    cell.passes.map((name) => createElement("span", { className: "pass" }, name))));
}

function createRow([source, variant, row], targets, only) {
  const target = targets.find((name) => row[name] && FILTERS.get(only)(row[name]));
  const link = { href: createDetailLink(source, variant, target), id: JSON.stringify([source, variant]) };
  return createElement("tr", {},
    createElement("th", {}, createElement("a", link, source),
      variant && createElement("div", { className: "faint" }, variant)),
    targets.map((name) => createCell(source, variant, name, row[name])));
}

let renderedState;

function renderList() {
  const state = getListState();
  if (renderedState === (renderedState = JSON.stringify(state))) return;
  const targets = index.targets.includes(state.target) ? [state.target] : index.targets;
  const rows = selectRows(state, targets), focusedId = document.activeElement.id;
  const page = Math.min(state.page, Math.max(0, Math.ceil(rows.length / ROWS_PER_PAGE) - 1));
  const first = page * ROWS_PER_PAGE, visible = rows.slice(first, first + ROWS_PER_PAGE);
  for (const id of ["filter", ...Object.keys(OPTIONS)]) {
    if (getElement(id).value !== state[id]) getElement(id).value = state[id];
  }
  const createPageLink = (id, page) => createElement("a", { id, href: createLink({ page }) }, id);
  getElement("pages").replaceChildren(createElement("span", {},
    page > 0 && createPageLink("previous", page - 1),
    rows.length > 0 && `${formatCount(first + 1)}–${formatCount(first + visible.length)} of ${formatCount(rows.length)}`,
    first + visible.length < rows.length && createPageLink("next", page + 1)));
  getElement("table").replaceChildren(
    createElement("thead", {}, createElement("tr", {},
      createHeading("Shader", "", state, targets), targets.map((name) => createHeading(name, name, state, targets)))),
    createElement("tbody", {}, visible.map((row) => createRow(row, targets, state.only))));
  getElement("empty").textContent = rows.length ? "" : "No shader matches these filters.";
  getElement("rows").scrollTop = 0;
  if (focusedId) (getElement(focusedId) ?? getElement("rows")).focus({ preventScroll: true });
}
