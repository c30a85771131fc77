// The list of all remarks. Its search, filters and order are kept in the address, to be shared.

/** @typedef {{total: number, listed: number, facets: Facets, files: [string, string, number][]}} ListData */

const LIST_ROWS_PER_STEP = 200;
const LIST_MAX_FILES = 500;

/** @type {(a: string, b: string) => number} */
const compareText = (a, b) => (a < b ? -1 : a > b ? 1 : 0);

/** @type {Record<string, (a: Remark, b: Remark) => number>} Each column's order at its first click. */
const LIST_ORDERS = {
  hotness: (a, b) => b.heat - a.heat,
  location: (a, b) => compareText(a.path ?? "\uffff", b.path ?? "\uffff") || (a.line || 2 ** 32) - (b.line || 2 ** 32) || a.column - b.column,
  pass: (a, b) => compareText(a.pass, b.pass) || compareText(a.name, b.name),
  function: (a, b) => compareText(a.functionName, b.functionName),
};

class RemarkList {
  /** @param {ListData} data */
  constructor(data) {
    const saved = new URLSearchParams(location.hash.slice(1));
    this.data = data;
    /** @type {RemarkFilter} */
    this.filter = { hidden: new Set(saved.getAll("hide")), pass: saved.get("pass"), query: saved.get("q") ?? "" };
    this.columns = Object.keys(LIST_ORDERS).filter((column) => column !== "hotness" || data.facets.hottest > 0);
    this.order = this.columns.find((column) => column === saved.get("sort")) ?? this.columns[0];
    this.reversed = saved.has("reversed");
    /** @type {Remark[]} The parts that are unpacked so far, in the first column's order. */
    this.remarks = [];
    this.unpackedParts = 0;
    /** @type {Remark[]} */
    this.selected = [];
    this.wantedRows = LIST_ROWS_PER_STEP;
    /** Updates wait for one another, since they unpack. */
    this.updated = Promise.resolve();
    this.status = html("span.status", { role: "status" });
    this.heading = html("tr");
    this.body = html("tbody");
    this.more = html("button.more", { onclick: () => this.extend() }, "Show more");
  }

  async show() {
    /** @type {number | undefined} */
    let typing;
    const search = html("input.search", {
      type: "search",
      placeholder: "Search messages, functions and paths",
      value: this.filter.query,
      oninput: (event) => {
        this.filter.query = event.target.value;
        clearTimeout(typing);
        typing = setTimeout(() => this.changed(), this.data.listed > 20_000 ? 200 : 0);
      },
    });
    const { total, listed, facets } = this.data;
    const table = html("table.remarks", {}, html("thead", {}, this.heading), this.body);
    const capped = listed < total && notice(`The list has the hottest ${grouped(listed)} of ${grouped(total)} remarks. The source pages have all.`);
    document.body.append(
      html("div.tools", {}, search, filterControls(facets, this.filter, () => this.changed()), this.status),
      html("main.listing", {}, this.fileList(), html("section.card", {}, capped, table, this.more)),
    );
    await this.update();
    new IntersectionObserver((entries) => entries[0].isIntersecting && this.extend(), { rootMargin: "600px" }).observe(this.more);
  }

  fileList() {
    const links = (/** @type {ListData["files"]} */ files) =>
      files.map(([href, path, count]) => html("a", { href, title: path }, html("span", {}, html("bdi", {}, path || "(no path)")), html("small", {}, grouped(count))));
    return html("aside.files", {}, html("h2", {}, plural(this.data.files.length, "file")), shortList(this.data.files, LIST_MAX_FILES, links));
  }

  changed() {
    const { hidden, pass, query } = this.filter;
    const saved = new URLSearchParams([...hidden].map((group) => ["hide", group]));
    if (query) saved.set("q", query);
    if (pass !== null) saved.set("pass", pass);
    if (this.order !== this.columns[0]) saved.set("sort", this.order);
    if (this.reversed) saved.set("reversed", "");
    history.replaceState(null, "", `#${saved}`);
    this.wantedRows = LIST_ROWS_PER_STEP;
    this.status.textContent = "searching…";
    this.update();
  }

  update() {
    return (this.updated = this.updated.then(async () => {
      const reordered = this.order !== this.columns[0] || this.reversed;
      const filtered = () => this.filter.hidden.size > 0 || this.filter.pass !== null || this.filter.query !== "";
      // The list as it comes needs only as many parts as fill the screen.
      while (this.unpackedParts < payloads.length - 1 && (reordered || filtered() || this.remarks.length <= this.wantedRows)) {
        const tables = await Promise.all(payloads.slice(1 + this.unpackedParts).slice(0, this.unpackedParts ? 4 : 1).map(unpack));
        for (const table of tables) this.remarks.push(...Remark.all(table));
        this.unpackedParts += tables.length;
      }
      const words = searchWords(this.filter.query);
      this.selected = this.remarks.filter((remark) => remark.passes(this.filter) && remark.mentions(words));
      const compare = LIST_ORDERS[this.order];
      if (reordered) this.selected.sort(this.reversed ? (a, b) => compare(b, a) : compare);
      const all = plural(this.data.listed, "remark");
      this.status.textContent = filtered() ? `${grouped(this.selected.length)} of ${all}` : all;
      this.heading.replaceChildren(...this.columns.map((column) => this.columnHead(column)), html("th", {}, "message"));
      this.body.replaceChildren();
      this.addRows();
    }));
  }

  extend() {
    this.wantedRows += LIST_ROWS_PER_STEP;
    if (this.wantedRows >= this.remarks.length && this.remarks.length < this.data.listed) this.update();
    else this.addRows();
  }

  addRows() {
    const { hottest } = this.data.facets;
    for (const remark of this.selected.slice(this.body.childElementCount, this.wantedRows)) {
      const cells = [remark.placeElement(), remark.passElement(), remark.contextElement(), remark.messageElement()];
      const hotness = hottest > 0 && html("td.number", {}, remark.hotnessElement(hottest));
      this.body.append(html("tr", { class: remark.sign }, hotness, cells.map((cell) => html("td", {}, cell))));
    }
    this.more.hidden = this.selected.length <= this.wantedRows;
  }

  /** @param {string} column */
  columnHead(column) {
    const onclick = () => {
      this.reversed = this.order === column && !this.reversed;
      this.order = column;
      this.changed();
    };
    const direction = (column === "hotness") !== this.reversed ? "descending" : "ascending";
    return html(`th.by-${column}`, { "aria-sort": this.order === column && direction }, html("button", { onclick }, column));
  }
}
