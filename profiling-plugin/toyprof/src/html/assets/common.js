// What every page needs: its data, elements, counts, heat and the bar at the top.
"use strict";

/** @typedef {string} Count Decimal digits, after a `~` if the count is not exact. */
/** @typedef {string | [string, string]} Run Plain code, or a syntax class and its code. */
/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */
/**
 * @template Data
 * @typedef {{view: string, title: string, hasProfile: boolean, hottestSource: ?string, remarkList: ?string, data: Data}} Head
 */

/** @type {HTMLScriptElement[]} The page's head, then its parts. */
const payloads = Array.from(document.querySelectorAll("script.data"));

/**
 * @param {HTMLScriptElement} script
 * @returns {Promise<any>}
 */
async function unpack(script) {
  if (script.type === "application/json") return JSON.parse(script.text);
  const binary = atob(script.text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const packed = /** @type {ReadableStream} */ (new Response(bytes).body);
  return new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * Strings become text nodes, which is what keeps the user's text from becoming markup.
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes Functions among them listen for events.
 * @param {(Child | Child[])[]} children
 * @returns {T}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @param {string} selector A tag and its classes, as `a.link.faint`.
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @returns {HTMLElement}
 */
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 * @returns {SVGElement}
 */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @type {(runs: Run[]) => Child[]} */
const coloured = (runs) => runs.map((run) => (typeof run === "string" ? run : html(`span.${run[0]}`, {}, run[1])));

/** @type {(count: Count) => boolean} */
const isInexact = (count) => count.startsWith("~");

/** @type {(count: ?Count) => number} Near enough for sizes and shares. */
const amount = (count) => Number(count?.replace("~", "") ?? 0);

/** @type {(count: Count | number) => string} */
const grouped = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

/** @type {(count: Count | number, noun: string) => string} */
const plural = (count, noun) => `${grouped(count)} ${noun}${String(count) === "1" ? "" : "s"}`;

/**
 * @param {Count} count
 * @returns {HTMLElement}
 */
function countElement(count) {
  if (!isInexact(count)) return html("span.count", {}, grouped(count));
  return html("span.count.inexact", { title: "inexact" }, grouped(count));
}

/**
 * A percentage that reads 0% or 100% only when it is exactly that.
 * @param {Count} part
 * @param {number} whole
 * @returns {string}
 */
function share(part, whole) {
  const percent = (100 * amount(part)) / whole;
  const mark = isInexact(part) ? "~" : "";
  if (!whole) return "–";
  if (percent === 0 || percent === 100) return `${mark}${percent}%`;
  if (percent < 0.05) return `${mark}<0.1%`;
  if (percent >= 99.95 && percent < 100) return `${mark}>99.9%`;
  return `${mark}${percent.toFixed(1)}%`;
}

/**
 * The style that colours an element by its heat. The root spreads three orders of magnitude over
 * the scale, where a linear one would show the hottest loop and nothing else.
 * @param {number} count
 * @param {number} hottest
 * @returns {string}
 */
function heatStyle(count, hottest) {
  const part = hottest ? Math.min(count / hottest, 1) : 0;
  return `--heat:${Math.cbrt(part).toFixed(3)};--part:${part.toFixed(4)}`;
}

/** @type {(text: string) => HTMLElement} */
const notice = (text) => html("p.notice", {}, text);

/**
 * The first of some items, and a button that shows the rest.
 * @template T
 * @param {T[]} items
 * @param {number} length
 * @param {(items: T[]) => HTMLElement[]} draw
 * @returns {HTMLElement[]}
 */
function shortList(items, length, draw) {
  if (items.length <= length + 2) return draw(items);
  const onclick = () => more.replaceWith(...shortList(items.slice(length), Math.max(length, 500), draw));
  const more = html("button.more", { onclick }, `${grouped(items.length - length)} more`);
  return [...draw(items.slice(0, length)), more];
}

/** Takes up the theme that was chosen on another page. Browsers may deny storage to a file. */
function restoreTheme() {
  try {
    document.documentElement.style.colorScheme = localStorage.getItem("toyprof-theme") ?? "";
  } catch {}
}

function switchTheme() {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  try {
    localStorage.setItem("toyprof-theme", style.colorScheme);
  } catch {}
}

/**
 * @param {Head<{path?: string}>} head
 * @returns {HTMLElement}
 */
function topBar(head) {
  /** @type {(view: string, href: string, label: string) => HTMLElement} */
  const tab = (view, href, label) => html("a.tab", { href, "aria-current": head.view === view && "page" }, label);
  return html(
    "header.top",
    {},
    html("a.brand", { href: "index.html" }, html("span.logo", {}, html("i"), html("i"), html("i")), "toyprof"),
    html("span.subject", {}, head.title),
    html(
      "nav",
      {},
      head.hasProfile && tab("overview", "index.html", "Overview"),
      head.remarkList && tab("remarks", head.remarkList, "Remarks"),
      head.view === "source" ? tab("source", "#", head.data.path || "(no path)") : head.hottestSource && tab("source", head.hottestSource, "Source"),
    ),
    html("button.theme", { title: "Light or dark", "aria-label": "Light or dark", onclick: switchTheme }),
  );
}
