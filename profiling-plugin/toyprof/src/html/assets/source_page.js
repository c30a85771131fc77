// A source page. A short one is drawn whole; of a long one, each part as it comes into view.

/**
 * @typedef {object} SourceData
 * @property {string} path
 * @property {?string} warning
 * @property {[number, number][]} parts
 * @property {Facets} facets
 * @property {number} hottestLine
 * @property {Count} widestCount
 * @property {[string, number, number, Count][]} functions
 */

const PARTS_DRAWN_AT_ONCE = 4;
const ROW_PIXELS = 22;
/** Browsers cannot scroll a page much taller than this. */
const MAX_PAGE_PIXELS = 12e6;

class SourcePage {
  /** @param {SourceData} data */
  constructor(data) {
    this.data = data;
    /** @type {RemarkFilter} */
    this.filter = { hidden: new Set(), pass: null, query: "" };
    /** @type {Map<number, Promise<SourcePart>>} The parts that are drawn, or about to be. */
    this.drawn = new Map();
    const rows = data.parts.reduce((sum, [, rows]) => sum + rows, 0);
    const pixels = Math.min(ROW_PIXELS, MAX_PAGE_PIXELS / rows);
    this.sections = data.parts.map(([, rows]) => html("section", { style: `height:${rows * pixels}px` }));
    this.status = html("span.status", { role: "status" });
    this.panel = data.functions.length ? new GraphPanel(this) : null;
    this.currentLine = -1;
    /** Counts the searches, so that a new one stops the last. */
    this.searches = 0;
  }

  async show() {
    const { data } = this;
    const search = html("input.search", {
      type: "search",
      placeholder: "Find in code and remarks (Enter)",
      onkeydown: (event) => event.key === "Enter" && this.find(event.target.value),
    });
    const digits = String(data.parts.at(-1)?.[0] ?? 0).length + 1;
    const style = `--number-width:${Math.max(digits, 3)}ch;--count-width:${grouped(data.widestCount).length + 3}ch`;
    const onclick = (/** @type {MouseEvent} */ event) => {
      const line = /** @type {Element} */ (event.target).closest(".line");
      if (line) this.panel?.follow(Number(line.id.slice(1)));
    };
    document.body.append(
      html("div.tools", {}, search, filterControls(data.facets, this.filter, () => this.redraw()), this.status),
      html("main.source", {}, html("div.code", { style, onclick }, data.warning && notice(data.warning), this.sections), this.panel?.element),
    );
    await Promise.all(this.sections.slice(0, this.sections.length > PARTS_DRAWN_AT_ONCE ? 1 : undefined).map((_, index) => this.draw(index)));
    await this.followAddress();
    addEventListener("hashchange", () => this.followAddress());
    const observer = new IntersectionObserver(
      (entries) => entries.forEach((entry) => entry.isIntersecting && this.draw(this.sections.indexOf(/** @type {HTMLElement} */ (entry.target)))),
      { rootMargin: "1200px" },
    );
    this.sections.forEach((section) => observer.observe(section));
  }

  /**
   * @param {number} index
   * @returns {Promise<SourcePart>}
   */
  draw(index) {
    const drawn = this.drawn.get(index) ?? unpack(payloads[index + 1]).then((part) => this.fillSection(index, part));
    this.drawn.set(index, drawn);
    return drawn;
  }

  /**
   * @param {number} index
   * @param {SourcePart} part
   */
  fillSection(index, part) {
    this.sections[index].replaceChildren(...drawLines(part, this.data, this.filter));
    this.sections[index].style.height = "";
    document.getElementById(`L${this.currentLine}`)?.classList.add("current");
    return part;
  }

  /** Draws the lines again under a new filter, with the top one staying where it is. */
  async redraw() {
    const top = Array.from(document.querySelectorAll(".line")).find((line) => line.getBoundingClientRect().top > 100);
    const before = top?.getBoundingClientRect().top ?? 0;
    for (const [index, part] of this.drawn) this.fillSection(index, await part);
    if (top && scrollY > 0) scrollBy(0, (document.getElementById(top.id)?.getBoundingClientRect().top ?? before) - before);
  }

  /** @param {number} line */
  partOf(line) {
    return Math.max(this.data.parts.findLastIndex(([first]) => first <= line), 0);
  }

  /** The address may name a line, and a path of its function: `#L12` or `#L12,path=3`. */
  async followAddress() {
    const [, line, path] = /^#L(\d+)(?:,path=(\d+))?$/.exec(location.hash) ?? [];
    if (line === undefined) return this.panel?.showHottest();
    await this.goTo(Number(line));
    await this.panel?.follow(Number(line));
    if (path !== undefined) this.panel?.selectPath(Number(path));
  }

  /** @param {number} line */
  async goTo(line) {
    const index = this.partOf(line);
    // With its neighbours drawn, the line will not be pushed away again.
    await Promise.all([index - 1, index, index + 1].filter((near) => this.sections[near]).map((near) => this.draw(near)));
    document.querySelector(".line.current")?.classList.remove("current");
    this.currentLine = line;
    const element = document.getElementById(`L${line}`);
    element?.classList.add("current");
    const top = element?.getBoundingClientRect().top ?? 0;
    if (top < 100 || top > innerHeight * 0.8) scrollBy(0, top - innerHeight * 0.3);
  }

  /**
   * Goes to the next line that has the words, in its code or in a remark. The browser's own search
   * sees only the parts that are drawn.
   * @param {string} query
   */
  async find(query) {
    const words = searchWords(query);
    const search = ++this.searches;
    const [start, count] = [this.partOf(this.currentLine), this.sections.length];
    this.status.textContent = words.length ? "searching…" : "";
    for (let step = 0; words.length && count && step <= count; step++) {
      /** @type {SourcePart} */
      const part = await unpack(payloads[((start + step) % count) + 1]);
      if (search !== this.searches) return;
      const remarks = Remark.all(part.remarks).filter((remark) => remark.passes(this.filter) && remark.mentions(words));
      const remarked = new Set(remarks.map((remark) => remark.line));
      const found = part.lines.find(([number, runs]) => {
        const text = plainText(runs).toLowerCase();
        return (step > 0 || number > this.currentLine) && (remarked.has(number) || words.every((word) => text.includes(word)));
      });
      if (found) {
        history.replaceState(null, "", `#L${found[0]}`);
        await this.followAddress();
        this.status.textContent = `line ${found[0]}`;
        return;
      }
    }
    if (words.length) this.status.textContent = "not found";
  }
}
