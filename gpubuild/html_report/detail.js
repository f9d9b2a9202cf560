// The views that replace the list: one job's details, and the build timings.

const DIFF_CLASSES = { "+": "added", "-": "removed", "@": "faint" };
const blobs = getElement("blobs").textContent.split("\n");
const formatDuration = (us) => (us < 1e6 ? `${(us / 1e3).toFixed(1)} ms` : `${(us / 1e6).toFixed(2)} s`);

async function readBlob(blobIndex) {
  const bytes = Uint8Array.from(atob(blobs[blobIndex]), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function createBarChart(entries) {
  return createElement("table", {}, entries.map(([name, duration]) => createElement("tr", {},
    createElement("td", { className: "message" }, name),
    createElement("td", { className: "number" }, formatDuration(duration)),
    createElement("td", { style: "width: 40%" },
      createElement("div", { className: "bar", style: `width: ${100 * duration / entries[0][1]}%` })))));
}

function createTimingsView() {
  return [
    createElement("h2", {}, "Build timings"),
    createElement("p", { className: "faint" }, "A build with an empty cache, summed over all workers."),
    createBarChart(index.phases), createElement("h3", {}, "The slowest sources"), createBarChart(index.slowest),
  ];
}

function createMessage({ severity = "note", file, line, message }) {
  const text = `${file}${line ? ":" + line : ""}: ${severity}: ${message}`;
  return createElement("p", { className: `message ${severity}` }, text);
}

async function createSourceListing([path, blobIndex], messages) {
  const marked = new Set(messages.filter(({ file }) => file === path).map(({ line }) => line));
  const lines = (await readBlob(blobIndex)).map((text, offset) =>
    createElement("div", { className: marked.has(offset + 1) ? "marked" : "" }, text));
  return lines.length ? [createElement("h3", {}, path), createElement("pre", { className: "source" }, lines)] : [];
}

async function createJobView(source, variant, target) {
  const row = index.rows.find((row) => row[0] === source && row[1] === variant)?.[2];
  const title = createElement("h2", {}, `${source} ${variant} for ${target}`);
  if (!row || !Object.hasOwn(row, target)) return [title, createElement("p", {}, "This report has no such job.")];
  const cell = row[target], { diagnostics, diffs, graphs, sources } = await readBlob(cell.detail);
  const messages = diagnostics.flatMap((diagnostic) => [diagnostic, ...diagnostic.notes ?? []]);
  return [
    title,
    ...cell.outputs.map(({ path, size }) => createElement("p", { className: "faint message" }, `${path}, ${formatSize(size)}`)),
    createElement("p", {}, formatFigures(cell).join(", "), cell.driver && ` (${cell.driver})`),
    ...messages.map(createMessage),
    ...(await Promise.all(sources.map((source) => createSourceListing(source, messages)))).flat(),
    ...diffs.flatMap(([name, lines]) => [
      createElement("h3", {}, `Changes by ${name}`),
      lines.length
        ? createElement("pre", {}, lines.map((line) => createElement("div", { className: DIFF_CLASSES[line[0]] ?? "" }, line)))
        : createElement("p", { className: "faint" }, "The pass changed no instruction.")]),
    ...Object.entries(graphs).flatMap(([name, blocks]) => [
      createElement("h3", {}, `Control flow of ${name}, after the passes`),
      createElement("p", {}, "Reached together by: ", SCOPES.map((scope) =>
        createElement("span", { className: "key", style: `background: var(--${scope})` }, scope)),
        createElement("span", { className: "error" }, "Red edges diverge within a workgroup.")),
      createElement("div", { className: "scrolls" }, drawGraph(blocks))]),
  ];
}
