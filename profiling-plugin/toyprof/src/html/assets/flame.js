// The flame graph, with callers above their callees. A click zooms in on a frame, or back out to it.

/** @typedef {{name: string, parent: ?number, folded: boolean, calls: Count, own: Count, total: Count, href: string}} Frame */

const FLAME_ROW_PIXELS = 22;
const FLAME_MAX_DEPTH = 60;
const FLAME_MAX_CALLERS = 4;
/** Narrower frames, as a share of the width, wait for a zoom. */
const FLAME_MIN_SHARE = 0.0008;

/**
 * @param {Frame[]} frames Widest first.
 * @param {Count} total The statements that the program ran.
 * @returns {HTMLElement}
 */
function flameGraph(frames, total) {
  const root = frames.length;
  /** @type {Frame[]} */
  const all = [...frames, { name: "all", parent: null, folded: false, calls: "", own: "0", total, href: "" }];
  const callees = Map.groupBy(frames.keys(), (index) => frames[index].parent ?? root);
  const hottest = frames.reduce((most, frame) => Math.max(most, amount(frame.own)), 0);
  const canvas = html("div.flames");
  const caption = html("p.caption");

  const describe = (/** @type {number} */ index) => {
    const frame = all[index];
    const whole = `${plural(frame.total, "statement")} (${share(frame.total, amount(total))})`;
    const details = index === root ? whole : `${whole}, ${grouped(frame.own)} of them its own, in ${plural(frame.calls, "call")}`;
    caption.replaceChildren(html(frame.href ? "a.value" : "span.value", { href: frame.href || undefined }, frame.name), ` ${details}`);
  };

  const zoom = (/** @type {number} */ focus) => {
    canvas.replaceChildren();
    let rows = 0;
    /** @type {(index: number, row: number, left: number, width: number) => HTMLElement} */
    const add = (index, row, left, width) => {
      const frame = all[index];
      const style = `${heatStyle(amount(frame.own), hottest)};top:${row * FLAME_ROW_PIXELS}px;left:${left * 100}%;width:${width * 100}%`;
      const label = width > 0.02 && [frame.folded && "__folded__ → ", frame.name, html("small", {}, share(frame.total, amount(total)))];
      rows = Math.max(rows, row + 1);
      return canvas.appendChild(html("button.frame.heated", { style, "aria-label": frame.name, onclick: () => zoom(index), onmouseenter: () => describe(index) }, label || []));
    };
    /** @type {(index: number, row: number, left: number) => number} Returns the frame's width. */
    const descend = (index, row, left) => {
      const width = amount(all[index].total) / amount(all[focus].total);
      if (width < FLAME_MIN_SHARE) return width;
      const element = add(index, row, left, width);
      if (row >= FLAME_MAX_DEPTH) element.classList.toggle("deeper", callees.has(index));
      else for (const callee of callees.get(index) ?? []) left += descend(callee, row + 1, left);
      return width;
    };
    const callers = [];
    for (let at = all[focus].parent; at !== null && callers.length < FLAME_MAX_CALLERS; at = all[at].parent) callers.unshift(at);
    if (focus !== root) callers.unshift(root);
    callers.forEach((caller, row) => add(caller, row, 0, 1).classList.add("caller"));
    descend(focus, callers.length, 0);
    canvas.style.height = `${rows * FLAME_ROW_PIXELS}px`;
    canvas.onmouseleave = () => describe(focus);
    describe(focus);
  };
  zoom(root);
  return html("div", {}, html("div.flame-window", {}, canvas), caption);
}
