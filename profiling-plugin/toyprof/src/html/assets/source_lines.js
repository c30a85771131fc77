// Draws one part of a source page: each line with its count, its branches and its remarks.

/** @typedef {{line: number, column: number, isSwitch: boolean, arms: [string, Count][]}} Branch */
/**
 * @typedef {object} SourcePart
 * @property {[number, ?Run[]][]} lines
 * @property {RemarkTable} remarks
 * @property {[number, Count, Count][]} counts
 * @property {Branch[]} branches
 * @property {[number, Graph][]} graphs
 */

/** A line of a header can have thousands of remarks, one for each place it is inlined. */
const REMARKS_PER_LINE = 20;
/** Beside counts, and before the first line, more would crowd out the code. */
const FEW_REMARKS_PER_LINE = 2;
const BRANCHES_PER_LINE = 8;

/** @type {(runs: ?Run[]) => string} */
const plainText = (runs) => (runs ?? []).map((run) => (typeof run === "string" ? run : run[1])).join("");

/**
 * @param {SourcePart} part
 * @param {SourceData} data
 * @param {RemarkFilter} filter
 * @returns {HTMLElement[]}
 */
function drawLines(part, data, filter) {
  const counts = new Map(part.counts.map(([line, first, peak]) => [line, { first, peak }]));
  const branches = Map.groupBy(part.branches, (branch) => branch.line);
  const shown = Remark.all(part.remarks).filter((remark) => remark.passes(filter));
  const remarks = Map.groupBy(shown, (remark) => remark.line);

  return part.lines.flatMap(([number, runs]) => {
    const count = counts.get(number);
    const absent = number === 0 ? "remarks without a line" : "";
    const line = html(
      "div.line",
      { id: `L${number}` },
      html("a.number", { href: `#L${number}` }, String(number)),
      data.functions.length > 0 && html("span.gutter", {}, count && lineCount(count.first, count.peak)),
      html("code", {}, runs ? coloured(runs) : html("span.c", {}, absent)),
      html("span.branches", {}, shortList(branches.get(number) ?? [], BRANCHES_PER_LINE, (some) => some.map(branchElement))),
    );
    if (count) {
      line.classList.add(amount(count.peak) ? "heated" : "never");
      line.style.cssText = heatStyle(amount(count.peak), data.hottestLine);
    }
    const below = remarks.get(number)?.sort((a, b) => b.heat - a.heat);
    if (!below) return [line];
    const text = plainText(runs);
    const draw = (/** @type {Remark[]} */ some) => some.map((remark) => remarkRow(remark, text, data.facets.hottest));
    return [line, html("div.below", {}, shortList(below, number === 0 || count ? FEW_REMARKS_PER_LINE : REMARKS_PER_LINE, draw))];
  });
}

/**
 * @param {Count} first The count of the line's first statement.
 * @param {Count} peak The highest on the line.
 * @returns {Child[]}
 */
function lineCount(first, peak) {
  if (first === peak) return [countElement(peak)];
  const title = `The line's first statement began ${plural(first, "time")}; the most for any part of it is ${grouped(peak)}.`;
  return [html("span.mixed", { title }, countElement(peak))];
}

/**
 * @param {Branch} branch
 * @returns {HTMLElement}
 */
function branchElement(branch) {
  const total = branch.arms.reduce((sum, [, count]) => sum + amount(count), 0);
  const arms = branch.isSwitch ? branch.arms.toSorted((a, b) => amount(b[1]) - amount(a[1])) : branch.arms;
  const [label, count] = arms[0] ?? ["", "0"];
  const details = arms.slice(0, 30).map(([label, count]) => `${label}: ${grouped(count)} (${share(count, total)})`);
  const bar = arms.slice(0, 30).map(([, count]) => html("i", { style: `width:${total ? (100 * amount(count)) / total : 0}%` }));
  return html(
    `span.branch.${branch.isSwitch ? "many" : "two"}`,
    { title: [`column ${branch.column}`, ...details].join("\n") },
    html("span.split", {}, bar),
    html("span", {}, total ? `${share(count, total)} ${label}` : `${isInexact(count) ? "~" : ""}not reached`),
  );
}

/**
 * @param {Remark} remark
 * @param {string} line The text of its line.
 * @param {number} hottest
 * @returns {HTMLElement}
 */
function remarkRow(remark, line, hottest) {
  const context = !remark.namesItsFunction && html("span.within", {}, "in ", remark.contextElement());
  const bubble = html(`div.bubble.${remark.family}`, {}, remark.passElement(), remark.messageElement(), remark.hotnessElement(hottest), context);
  if (remark.column > 0 && line) bubble.classList.add("pointing");
  return html("div.remark", { "data-sign": remark.sign || undefined }, html("span.indent", {}, indentation(line, remark.column)), bubble);
}

/**
 * The text before a column, to be laid out unseen, so that tabs and wide letters take their room.
 * @param {string} line
 * @param {number} column It counts bytes. A byte that was not UTF-8 has become U+FFFD.
 * @returns {string}
 */
function indentation(line, column) {
  if (column === 0) return /^\s*/.exec(line)?.[0] ?? "";
  let before = "";
  let bytes = 1;
  for (const letter of line.slice(0, 400)) {
    if (bytes >= column) break;
    const code = letter.codePointAt(0) ?? 0;
    bytes += code < 0x80 || code === 0xfffd ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    before += code > 0x20 && code < 0x80 ? " " : letter;
  }
  return before;
}
