// Draws a function's flow graph, from graph.rs, as SVG.

/** @typedef {{count: Count, rows: [number, Run[], boolean][], skipped: number, returns: boolean}} Block */
/** @typedef {{from: number, to: number, count: Count, choice: ?[string, number]}} Edge */
/** @typedef {{count: Count, blocks: number[], lines: number[], summary: string}} HotPath */
/** @typedef {{blocks: Block[], edges: Edge[], omitted: number, inexact: ?string, paths: HotPath[], pathTotal: number}} Graph */

/** Blocks are sized by these, and their text is fitted to them whatever the font. */
const LETTER_WIDTH = 6.6;
const ROW_HEIGHT = 15;
const BLOCK_HEAD = 19;
const BLOCK_PADDING = 9;

/**
 * @param {Graph} graph
 * @param {(line: number) => void} goTo
 * @returns {SVGElement}
 */
function drawGraph(graph, goTo) {
  const hottest = Math.max(...graph.blocks.map((block) => amount(block.count)));
  const layout = new Layout(
    graph.blocks.map(blockSize),
    graph.edges.map((edge) => ({ ...edge, weight: 1 + (hottest && (3 * amount(edge.count)) / hottest), headroom: isCase(edge) ? 22 : 0 })),
  );
  const ports = assignPorts(layout.routes);
  // Hot edges go on top of the lanes that they share.
  const coldestFirst = [...graph.edges.keys()].sort((a, b) => amount(graph.edges[a].count) - amount(graph.edges[b].count));
  const edges = coldestFirst.map((index) => drawEdge(graph.edges[index], layout.routes[index], ports[index], layout, hottest));
  const blocks = graph.blocks.map((block, index) => {
    const { x, width, height, rank } = layout.blocks[index];
    const element = drawBlock(block, width, height, hottest);
    const onclick = () => block.rows.length && goTo(block.rows[0][0]);
    return fill(element, { transform: `translate(${x - width / 2} ${layout.bands[rank].top})`, onclick }, []);
  });
  // It shrinks to fit the panel, until its text would be too small to read.
  const style = `width:clamp(${layout.width * 0.68}px, 100%, ${layout.width}px)`;
  const attributes = { viewBox: `0 0 ${layout.width} ${layout.height}`, style, role: "img", "aria-label": "Flow graph" };
  return svg("svg", attributes, edges.map((edge) => edge.line), blocks, edges.map((edge) => edge.label));
}

/** @type {(edge: Edge) => boolean} */
const isCase = ({ choice }) => choice !== null && choice[0] !== "true" && choice[0] !== "false";

/** @type {(block: Block) => string} */
const blockTitle = (block) => (block.rows.length ? `line ${block.rows[0][0]}` : block.returns ? "return" : "");

/** @type {(block: Block) => Run[][]} */
function blockRows(block) {
  const rows = block.rows.filter(([, runs]) => runs.length).map(([, runs, cut]) => (cut ? [...runs, "…"] : runs));
  if (block.skipped && rows.length) rows.splice(-1, 0, [["c", `… ${grouped(block.skipped)} more`]]);
  return rows;
}

/** @param {Block} block */
function blockSize(block) {
  const rows = blockRows(block);
  const letters = Math.max(blockTitle(block).length + grouped(block.count).length + 2, ...rows.map((runs) => plainText(runs).length));
  return { width: letters * LETTER_WIDTH + 2 * BLOCK_PADDING, height: BLOCK_HEAD + (rows.length && rows.length * ROW_HEIGHT + 8) };
}

/**
 * @param {Block} block
 * @param {number} width
 * @param {number} height
 * @param {number} hottest
 */
function drawBlock(block, width, height, hottest) {
  const rows = blockRows(block).map((runs, index) => {
    const spans = runs.map((run) => (typeof run === "string" ? run : svg("tspan", { class: run[0] }, run[1])));
    const textLength = plainText(runs).length * LETTER_WIDTH;
    return svg("text", { x: BLOCK_PADDING, y: BLOCK_HEAD + (index + 1) * ROW_HEIGHT, textLength }, spans);
  });
  return svg(
    "g",
    { class: `block ${amount(block.count) ? "heated" : "never"}`, style: heatStyle(amount(block.count), hottest) },
    svg("rect", { class: "body", width, height, rx: 6 }),
    svg("rect", { class: "head", width, height, rx: 6, style: `clip-path:inset(0 0 ${height - BLOCK_HEAD}px)` }),
    svg("rect", { class: "frame", width, height, rx: 6 }),
    svg("text", { class: "title", x: BLOCK_PADDING, y: 13.5 }, blockTitle(block)),
    svg("text", { class: "total", x: width - BLOCK_PADDING, y: 13.5 }, grouped(block.count)),
    rows,
  );
}

/**
 * Spreads the edges along their blocks' borders, in the order of where they lead.
 * @param {Route[]} routes
 * @returns {[number, number][]} For each, the x at which it leaves and the x at which it arrives.
 */
function assignPorts(routes) {
  /** @type {[number, number][]} */
  const ports = routes.map(() => [0, 0]);
  for (const [end, own, next] of [[0, 0, 1], [1, -1, -2]]) {
    const slotAt = (/** @type {number} */ route, /** @type {number} */ step) => /** @type {Slot} */ (routes[route].slots.at(step));
    for (const [block, attached] of Map.groupBy(routes.keys(), (route) => slotAt(route, own))) {
      // A loop turns right at its block, so it takes the outermost port on its side.
      const side = (/** @type {Slot} */ slot) => (slot.rank === block.rank ? 1e9 / (slot.x - block.x) : slot.x - block.x);
      const neighbours = [...new Set(attached.map((route) => slotAt(route, next)))].sort((a, b) => side(a) - side(b));
      const spacing = Math.min(block.width / neighbours.length, end ? 26 : 70);
      for (const route of attached) {
        const neighbour = slotAt(route, next);
        const port = block.x + (neighbours.indexOf(neighbour) - (neighbours.length - 1) / 2) * spacing;
        // A port moves a little, if that makes its edge straight.
        const opposite = end && routes[route].slots.length === 2 ? ports[route][0] : neighbour.x;
        const leeway = (neighbours.length > 1 ? spacing : block.width) / 2 - 6;
        ports[route][end] = Math.abs(opposite - port) < leeway ? opposite : port;
      }
    }
  }
  return ports;
}

/**
 * @param {Edge} edge
 * @param {Route} route
 * @param {[number, number]} ports
 * @param {Layout} layout
 * @param {number} hottest
 */
function drawEdge(edge, { slots, back }, [startX, endX], { bands }, hottest) {
  const ARROW = 7;
  const short = { true: "T", false: "F" }[edge.choice?.[0] ?? ""];
  const [source, target] = [slots[0], slots[slots.length - 1]];
  const [sourceBottom, endY] = [bands[source.rank].top + source.height, bands[target.rank].top];
  // A loop turns under its own block, which may be shorter than the layer, only if its lane is next to it.
  const turnsEarly = back && Math.abs(slots[1].x - source.x) < source.width / 2 + 3 * LANE_GAP;
  let [x, y] = [startX, turnsEarly ? sourceBottom : bands[source.rank].bottom];
  let path = `M${x} ${sourceBottom}V${y}`;
  const firstGap = { x: (x + (slots.length > 2 ? slots[1].x : endX)) / 2, y: y + LAYER_GAP / 2 - 4 };
  /** @type {(toX: number, toY: number) => void} */
  const bend = (toX, toY) => {
    path += `C${x} ${(y + toY) / 2} ${toX} ${(y + toY) / 2} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  /** @type {(toX: number, depth: number) => void} A U-turn, below or above. */
  const turn = (toX, depth) => {
    const side = Math.sign(toX - x) * Math.min(Math.abs(depth), Math.abs(toX - x) / 2);
    path += `Q${x} ${y + depth} ${x + side} ${y + depth}H${toX - side}Q${toX} ${y + depth} ${toX} ${y}`;
    x = toX;
  };
  slots.slice(1, -1).forEach((lane, index) => {
    const { top, bottom } = bands[lane.rank];
    if (back && index === 0) turn(lane.x, turnsEarly ? 13 : 22);
    else bend(lane.x, back ? bottom : top);
    y = back ? top - (lane.rank === target.rank ? ARROW : 0) : bottom;
    path += `V${y}`;
  });
  if (back) turn(endX, -13);
  else if (isCase(edge)) {
    // The cases of a row share one rail, below the edges that leave the row above.
    const [rail, side] = [endY - 36, Math.sign(endX - x) * Math.min(10, Math.abs(endX - x) / 2)];
    path += `V${rail - 10}Q${x} ${rail} ${x + side} ${rail}H${endX - side}Q${endX} ${rail} ${endX} ${rail + 10}V${endY - ARROW}`;
  } else bend(endX, endY - ARROW);

  const count = amount(edge.count);
  const attributes = { style: heatStyle(count, hottest), "data-edge": `${edge.from} ${edge.to}` };
  const state = count ? "heated" : "never";
  const title = () => svg("title", {}, `${edge.choice ? `${edge.choice[0]}: ` : ""}${plural(edge.count, "time")}`);
  const arrow = `M${endX - 4.5} ${endY - ARROW - 1}h9l-4.5 ${ARROW + 1}z`;
  const line = svg("g", { ...attributes, class: `edge ${state}` }, title(), svg("path", { d: path }), svg("path", { class: "arrow", d: arrow }));
  if (!edge.choice) return { line, label: null };

  const [way, departures] = edge.choice;
  const name = short ?? (way.length > 14 ? `${way.slice(0, 13)}…` : way);
  const text = departures ? `${name}${short ? "" : ":"} ${share(edge.count, departures)}` : name;
  // The cases of a switch leave from one place, so their labels go where they arrive.
  const at = isCase(edge) && !back ? { x: endX, y: endY - 19 } : { x: back ? startX : firstGap.x, y: firstGap.y };
  const width = text.length * 5.9 + 10;
  const pill = [svg("rect", { x: -width / 2, y: -8, width, height: 16, rx: 8 }), svg("text", { y: 3.5 }, text)];
  return { line, label: svg("g", { ...attributes, class: `label ${state}`, transform: `translate(${at.x} ${at.y})` }, title(), pill) };
}
