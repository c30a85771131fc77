// The panel beside the source: the flow graph of the function at hand, and its hot paths.

const MENU_FUNCTIONS = 1000;

class GraphPanel {
  /** @param {SourcePage} page */
  constructor(page) {
    this.page = page;
    this.functions = page.data.functions;
    this.hottestFirst = [...this.functions.keys()].sort((a, b) => amount(this.functions[b][3]) - amount(this.functions[a][3]));
    this.current = -1;
    /** @type {?Graph} */
    this.graph = null;
    this.element = html("aside.panel");
  }

  showHottest() {
    return this.show(this.hottestFirst[0]);
  }

  /**
   * Shows the function around a line, with the line's blocks marked.
   * @param {number} line
   */
  async follow(line) {
    const index = this.functions.findLastIndex(([, first, last]) => first <= line && line <= last);
    if (index >= 0 || this.current < 0) await this.show(index >= 0 ? index : this.hottestFirst[0]);
    this.element.querySelectorAll(".block").forEach((element, block) => {
      element.classList.toggle("current", this.graph?.blocks[block].rows.some((row) => row[0] === line));
    });
    this.reveal(this.element.querySelector(".block.current"));
  }

  /** @param {?Element} block */
  reveal(block) {
    const canvas = this.element.querySelector(".canvas");
    if (!block || !canvas) return;
    const [inner, outer] = [block.getBoundingClientRect(), canvas.getBoundingClientRect()];
    if (inner.top < outer.top || inner.bottom > outer.bottom) canvas.scrollTop += inner.top - outer.top - outer.height / 3;
    if (inner.left < outer.left || inner.right > outer.right) canvas.scrollLeft += inner.left - outer.left - outer.width / 3;
  }

  /** @param {number} index */
  async show(index) {
    if (index === this.current) return;
    this.current = index;
    const part = await this.page.draw(this.page.partOf(this.functions[index][1]));
    const graph = part.graphs.find(([position]) => position === index)?.[1];
    if (index !== this.current || !graph) return;
    this.graph = graph;
    this.selectPath(-1);

    const drawing = drawGraph(graph, (line) => (location.hash = `#L${line}`));
    /** @type {(label: string, title: string, onclick: () => void) => HTMLElement} */
    const button = (label, title, onclick) => html("button.icon", { title, "aria-label": title, onclick }, label);
    const zoom = (/** @type {number} */ factor) => (drawing.style.cssText = `width:${drawing.getBoundingClientRect().width * factor}px`);
    const parts = [
      html(
        "header",
        {},
        this.menu(),
        html("span.faint", {}, plural(graph.blocks[0]?.count ?? "0", "call"), " · ", plural(this.functions[index][3], "statement")),
        button("−", "Zoom out", () => zoom(0.8)),
        button("+", "Zoom in", () => zoom(1.25)),
        button("⇔", "Widen or narrow the panel", () => this.element.classList.toggle("wide")),
      ),
      graph.inexact && notice(`~ inexact: ${graph.inexact}`),
      graph.omitted > 0 && notice(`Only the hottest ${graph.blocks.length} blocks are drawn; ${grouped(graph.omitted)} are not.`),
      html("div.canvas", {}, drawing),
      this.pathList(graph),
    ];
    this.element.replaceChildren();
    fill(this.element, {}, parts);
    const hottest = Math.max(...graph.blocks.map((block) => amount(block.count)));
    this.reveal(drawing.querySelectorAll(".block")[graph.blocks.findIndex((block) => amount(block.count) === hottest)]);
  }

  menu() {
    const listed = new Set([...this.hottestFirst.slice(0, MENU_FUNCTIONS), this.current]);
    const onchange = async (/** @type {Event} */ event) => {
      const index = Number(/** @type {HTMLSelectElement} */ (event.target).value);
      await Promise.all([this.show(index), this.page.goTo(this.functions[index][1])]);
    };
    const option = (/** @type {number} */ index) => html("option", { value: index, selected: index === this.current }, this.functions[index][0]);
    return html("select", { "aria-label": "Function", onchange }, [...listed].map(option));
  }

  /** @param {Graph} graph */
  pathList({ paths, pathTotal }) {
    const row = (/** @type {HotPath} */ path, /** @type {number} */ index) => {
      const onclick = (/** @type {Event} */ event) =>
        this.selectPath(/** @type {Element} */ (event.currentTarget).ariaPressed === "true" ? -1 : index);
      const style = heatStyle(amount(path.count), pathTotal);
      return html("button.path.heated", { style, onclick }, shareCell(path.count, pathTotal), countElement(path.count), html("span.what", {}, path.summary));
    };
    return paths.length > 0 && html("div.paths", {}, html("h2", {}, "Hot paths"), paths.map(row));
  }

  /**
   * Traces a path in the graph and in the source.
   * @param {number} index -1 for none.
   */
  selectPath(index) {
    const path = this.graph?.paths[index];
    document.querySelectorAll(".on-path").forEach((element) => element.classList.remove("on-path"));
    this.element.classList.toggle("tracing", Boolean(path));
    this.element.querySelectorAll(".path").forEach((row, position) => (row.ariaPressed = String(position === index)));
    path?.lines.forEach((line) => document.getElementById(`L${line}`)?.classList.add("on-path"));
    const blocks = this.element.querySelectorAll(".block");
    path?.blocks.forEach((block, step) => {
      blocks[block].classList.add("on-path");
      const edges = this.element.querySelectorAll(`[data-edge="${block} ${path.blocks[step + 1]}"]`);
      edges.forEach((edge) => edge.classList.add("on-path"));
    });
  }
}
