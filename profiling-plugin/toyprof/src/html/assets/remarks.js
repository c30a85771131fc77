// Remarks: reading the tables of table.rs, showing a message, and the controls that filter.

/** @typedef {?[number, number]} PackedLink */
/**
 * @typedef {object} RemarkTable
 * @property {[string, string][]} pages
 * @property {[string, string, string, string, string][]} types
 * @property {[string, PackedLink][]} functions
 * @property {(string | [string, PackedLink])[]} pieces
 * @property {[number, number, PackedLink, number, ?Count, number[]][]} rows
 */
/** @typedef {{groups: Record<string, number>, passes: Record<string, number>, hottest: number}} Facets */
/** @typedef {{hidden: Set<string>, pass: ?string, query: string}} RemarkFilter */

/** A view of one row of a table, since a page may hold a million. */
class Remark {
  /**
   * @param {RemarkTable} table
   * @param {RemarkTable["rows"][number]} row
   */
  constructor(table, row) {
    this.table = table;
    this.row = row;
    const [family, tag, sign, pass, name] = table.types[row[0]];
    this.family = family;
    this.tag = tag;
    this.sign = sign;
    this.pass = pass;
    this.name = name;
    this.functionName = table.functions[row[1]][0];
    this.path = row[2] ? table.pages[row[2][0]][1] : null;
    this.line = row[2] ? row[2][1] : 0;
    this.column = row[3];
    this.hotness = row[4];
    this.heat = amount(row[4]);
    /** @type {?string} */
    this.searchText = null;
  }

  /** @type {(table: RemarkTable) => Remark[]} */
  static all = (table) => table.rows.map((row) => new Remark(table, row));

  get place() {
    return this.path === null ? "" : `${this.path}:${this.line}:${this.column}`;
  }

  get message() {
    const pieces = this.row[5].map((index) => this.table.pieces[index]);
    return pieces.map((piece) => (typeof piece === "string" ? piece : piece[0])).join("");
  }

  get namesItsFunction() {
    return this.row[5].some((index) => Array.isArray(this.table.pieces[index]) && this.table.pieces[index][0] === this.functionName);
  }

  /**
   * @param {PackedLink} link
   * @param {string} selector The classes.
   * @param {Child | Child[]} text
   */
  linked(link, selector, text) {
    if (!link) return html(`span${selector}`, {}, text);
    const [page, path] = this.table.pages[link[0]];
    return html(`a${selector}`, { href: `${page}#L${link[1]}`, title: `${path}:${link[1]}` }, text);
  }

  placeElement() {
    return this.linked(this.row[2], ".place", this.place || "no location");
  }

  /** The function being compiled, which for inlined code is not the one around the line. */
  contextElement() {
    return this.linked(this.table.functions[this.row[1]][1], ".context", this.functionName);
  }

  passElement() {
    const sign = { added: "+ ", removed: "− " }[this.sign] ?? "";
    const title = `${this.sign} ${this.tag}: ${this.pass}/${this.name}`.trim();
    return html(`span.pass.${this.family}`, { title }, sign, this.pass || "(no pass)");
  }

  /** A message of many lines shows its first two until it is clicked. */
  messageElement() {
    const pieces = this.row[5].map((index) => this.table.pieces[index]);
    if (typeof pieces[0] === "string") pieces[0] = pieces[0].trimStart();
    const children = pieces.map((piece, index) => {
      if (typeof piece !== "string") return this.linked(piece[1], ".value", withSeparators(piece[0]));
      // A value has its own typeface, and needs no backticks.
      const words = Array.isArray(pieces[index - 1]) ? piece.replace(/^`/, "") : piece;
      return Array.isArray(pieces[index + 1]) ? words.replace(/`$/, "") : words;
    });
    const element = html("span.message", {}, children.length ? children : this.name);
    if (this.message.trimEnd().split("\n", 3).length > 2) {
      element.classList.add("folded");
      element.addEventListener("click", () => element.classList.toggle("open"));
    }
    return element;
  }

  /** @param {number} hottest */
  hotnessElement(hottest) {
    if (this.hotness === null) return null;
    const title = `hotness: ${share(this.hotness, hottest)} of the hottest remark's`;
    return html("span.hotness.heated", { style: heatStyle(this.heat, hottest), title }, countElement(this.hotness));
  }

  /** @param {RemarkFilter} filter */
  passes(filter) {
    return !filter.hidden.has(this.family) && !filter.hidden.has(this.sign) && (filter.pass ?? this.pass) === this.pass;
  }

  /** @param {string[]} words In lower case. */
  mentions(words) {
    if (!words.length) return true;
    const text = (this.searchText ??= [this.place, this.pass, this.name, this.functionName, this.message].join(" ").toLowerCase());
    return words.every((word) => text.includes(word));
  }
}

/**
 * Long numbers get their commas from the stylesheet, so that a copy or a search has the compiler's text.
 * @param {string} value
 * @returns {Child[]}
 */
function withSeparators(value) {
  const [, digits, fraction] = /^(\d{5,20})(\.\d+)?$/.exec(value) ?? [];
  if (!digits) return [value];
  const [first, ...others] = grouped(digits).split(",");
  return [first, ...others.map((group) => html("span.thousand", {}, group)), fraction];
}

/** @type {(query: string) => string[]} */
const searchWords = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

/**
 * A switch for each family and sign, and a menu of passes.
 * @param {Facets} facets
 * @param {RemarkFilter} filter They change it.
 * @param {() => void} changed
 * @returns {Child[]}
 */
function filterControls(facets, filter, changed) {
  const groups = ["missed", "passed", "analysis", "added", "removed"].filter((group) => facets.groups[group]);
  const switches = groups.map((group) => {
    const onclick = () => {
      if (!filter.hidden.delete(group)) filter.hidden.add(group);
      button.setAttribute("aria-pressed", String(!filter.hidden.has(group)));
      changed();
    };
    const attributes = { "aria-pressed": String(!filter.hidden.has(group)), onclick };
    const button = html(`button.chip.${group}`, attributes, group, html("small", {}, grouped(facets.groups[group])));
    return button;
  });
  const passes = Object.entries(facets.passes);
  const menu = html(
    "select",
    {
      "aria-label": "Pass",
      onchange: (event) => {
        filter.pass = passes[event.target.selectedIndex - 1]?.[0] ?? null;
        changed();
      },
    },
    html("option", {}, "all passes"),
    passes.map(([pass, count]) => html("option", { selected: pass === filter.pass }, `${pass || "(no pass)"} (${grouped(count)})`)),
  );
  return [...switches, passes.length > 0 && menu];
}
