// The front page of a profile.

/** @typedef {{href: string, text: string}} Link */
/** @typedef {[Count, number]} Reached */
/** @typedef {{name: string, link: Link, weight: Count, calls: Count}} FunctionRow */
/**
 * @typedef {object} OverviewData
 * @property {number} runs
 * @property {Count} statements
 * @property {Count} calls
 * @property {Reached} linesReached
 * @property {Reached} outcomesReached
 * @property {string[]} notes
 * @property {FunctionRow[]} functions
 * @property {{link: Link, code: Run[], weight: Count}[]} lines
 * @property {{path: string, href: string, weight: Count, reached: Reached}[]} files
 * @property {[string, Count, FunctionRow[]][]} costs
 * @property {RemarkTable} spills
 * @property {Frame[]} frames
 * @property {{name: string, href: string, weight: Count, summary: string}[]} paths
 * @property {Count} pathTotal
 */

const OVERVIEW_ROWS = 8;

/** @param {OverviewData} data */
function showOverview(data) {
  const { statements } = data;
  /** @type {(row: FunctionRow) => [string, Child[], string]} */
  const functionRow = (row) => [row.link.href, [html("span.value", {}, row.name), html("small", {}, row.link.text)], plural(row.calls, "call")];
  const spills = Remark.all(data.spills);
  const cards = [
    data.frames.length > 0 && card("Flame graph", "width: statements run in a call and below it · colour: its own", [flameGraph(data.frames, statements)], ".whole"),
    spills.length > 0 && card("Executed spills", "what the register allocator cost at run time", shortList(spills, 4, (some) => some.map((spill) => spillRow(spill, spills[0].heat))), ".whole"),
    ...data.costs.map(([event, total, rows]) => card(`Own ${event}`, "without callees", ranking(rows, total, functionRow))),
    card("Hottest functions", "by statements run", ranking(data.functions, statements, functionRow)),
    card("Hottest lines", "by statements run", ranking(data.lines, statements, (row) => [row.link.href, [html("code", {}, coloured(row.code))], row.link.text])),
    data.paths.length > 0 &&
      card("Hot paths", "by times taken", ranking(data.paths, data.pathTotal, (row) => [row.href, [html("span.value", {}, row.name), html("small", {}, row.summary)], ""])),
    card("Files", "by statements run", ranking(data.files, statements, (row) => [row.href, [html("span.value", {}, row.path)], `${grouped(row.reached[0])} of ${plural(row.reached[1], "line")} ran`])),
  ];
  const tiles = [
    tile("Statements run", countElement(statements), `in ${plural(data.runs, "run")}`),
    tile("Calls", countElement(data.calls), "of the program's own functions"),
    reachedTile("Lines reached", data.linesReached),
    reachedTile("Branch outcomes taken", data.outcomesReached),
  ];
  document.body.append(html("main.overview", {}, data.notes.map(notice), html("div.tiles", {}, tiles), html("div.cards", {}, cards)));
}

/** @type {(label: string, figure: Child, detail: Child) => HTMLElement} */
const tile = (label, figure, detail) => html("div.card.tile", {}, html("h2", {}, label), html("strong", {}, figure), html("small", {}, detail));

/** @type {(label: string, reached: Reached) => HTMLElement} */
const reachedTile = (label, [part, whole]) => tile(label, share(part, whole), `${grouped(part)} of ${grouped(whole)}`);

/** @type {(title: string, hint: string, body: Child[], classes?: string) => HTMLElement} */
const card = (title, hint, body, classes = "") => html(`section.card${classes}`, {}, html("header", {}, html("h2", {}, title), html("small", {}, hint)), body);

/** @type {(part: Count, whole: number) => HTMLElement} Its parent's heat sets the length of its bar. */
const shareCell = (part, whole) => html("span.share", {}, html("span.bar"), share(part, whole));

/**
 * @template {{weight: Count}} Row
 * @param {Row[]} rows Heaviest first.
 * @param {Count} total
 * @param {(row: Row) => [string, Child[], string]} describe Gives the link, what the row is, and an aside.
 * @returns {HTMLElement[]}
 */
function ranking(rows, total, describe) {
  if (!rows.length) return [html("p.caption", {}, "Nothing ran.")];
  const draw = (/** @type {Row} */ row) => {
    const [href, what, aside] = describe(row);
    const style = heatStyle(amount(row.weight), amount(rows[0].weight));
    const cells = [shareCell(row.weight, amount(total)), html("span.what", {}, what), html("small", {}, aside), html("span.total", { style: `min-width:${grouped(rows[0].weight).length}ch` }, countElement(row.weight))];
    return html("a.ranked.heated", { href, style }, cells);
  };
  return shortList(rows, OVERVIEW_ROWS, (some) => some.map(draw));
}

/**
 * @param {Remark} spill
 * @param {number} hottest
 */
function spillRow(spill, hottest) {
  const count = html("span.share", {}, html("span.bar"), countElement(spill.hotness ?? "0"));
  const where = html("small", {}, spill.placeElement(), " in ", spill.contextElement());
  return html("div.ranked.spill.heated", { style: heatStyle(spill.heat, hottest) }, count, spill.messageElement(), where);
}
