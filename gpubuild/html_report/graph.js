// Draws a control-flow graph. Blocks are in reverse postorder, so only loop edges point backward.

const SCOPES = ["varying", "subgroup", "workgroup", "dispatch"];
const BOX = { width: 124, height: 44, across: 144, down: 68, margin: 40 };
const isDivergent = (scope, successors) => successors.length > 1 && scope < SCOPES.indexOf("workgroup");

function createSvg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}

function layOutBlocks(blocks) {
  const rows = blocks.map(() => 0), widths = [];
  const positions = blocks.map(([, , , , , successors], n) => {
    for (const next of successors) if (next > n) rows[next] = Math.max(rows[next], rows[n] + 1);
    widths[rows[n]] = (widths[rows[n]] ?? 0) + 1;
    return { row: rows[n], column: widths[rows[n]] - 1 };
  });
  const widest = widths.reduce((a, b) => Math.max(a, b));
  for (const position of positions) {
    position.x = BOX.margin + (position.column + (widest - widths[position.row] + 1) / 2) * BOX.across;
    position.y = 4 + position.row * BOX.down;
  }
  return { positions, width: 2 * BOX.margin + widest * BOX.across, height: widths.length * BOX.down };
}

function createEdgePath(from, to) {
  const rows = to.row - from.row;
  if (rows === 1) return `M${from.x},${from.y + BOX.height} L${to.x},${to.y}`;
  // Longer edges bypass the blocks between: forward on the right, and backward on the left.
  const side = rows > 0 ? 1 : -1, half = side * BOX.width / 2, middle = BOX.height / 2;
  const outermost = side * Math.max(side * from.x, side * to.x);
  const bend = outermost + half + side * Math.min(20 + 5 * Math.abs(rows), 1.5 * BOX.margin);
  const [y1, y2] = [from.y + middle + 4, to.y + middle - 4];
  return `M${from.x + half},${y1} C${bend},${y1} ${bend},${y2} ${to.x + half},${y2}`;
}

function drawGraph(blocks) {
  const { positions, width, height } = layOutBlocks(blocks);
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto" };
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse" };
  const image = createSvg("svg", { width, height, role: "img" },
    createSvg("marker", { ...arrow, ...size }, createSvg("path", { d: "M0,0 L8,4 L0,8 z" })));
  blocks.forEach(([, , , , branchScope, successors], n) => {
    for (const next of successors) {
      const kinds = [next <= n && "back", isDivergent(branchScope, successors) && "divergent"];
      const d = createEdgePath(positions[n], positions[next]);
      image.append(createSvg("path", { d, class: kinds.filter(Boolean).join(" "), "marker-end": "url(#arrow)" }));
    }
  });
  blocks.forEach(([name, count, location, scope, branchScope, successors, hasBarrier], n) => {
    const { x, y } = positions[n], box = { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height };
    const marks = [hasBarrier && "barrier", isDivergent(branchScope, successors) && "diverges"];
    image.append(createSvg("g", { class: SCOPES[scope] + (hasBarrier ? " barrier" : "") },
      createSvg("title", {}, `${name}: ${count} instructions ${location}`),
      createSvg("rect", { ...box, rx: 5, fill: `var(--${SCOPES[scope]})` }),
      createSvg("text", { x, y: y + 13 }, `${name.slice(-9)} (${count})`),
      createSvg("text", { x, y: y + 26 }, location && "line " + location.split(":").pop()),
      createSvg("text", { x, y: y + 39, class: "mark" }, marks.filter(Boolean).join(", "))));
  });
  return image;
}
