// Elements and figures. Every string reaches the page through `fill`, as a text node.

const data = JSON.parse(document.getElementById("data").textContent);

/** Control characters, and those that reorder or hide text, which could make code read as something that it is not. */
const INVISIBLE =
  /[\0-\x08\x0b-\x1f\x7f-\x9f\p{Bidi_Control}\u200b\u2028\u2029\u2060-\u2064\ufeff\u{e0000}-\u{e007f}]/gu;

function visible(text) {
  const name = (code) => (code < 32 ? String.fromCharCode(0x2400 + code) : `⟨U+${code.toString(16).toUpperCase()}⟩`);
  return text.replaceAll("\r\n", "\n").replace(INVISIBLE, (character) => name(character.codePointAt(0)));
}

/** Replaces an element's children. Lists are flattened, and what is absent or false is left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

function assemble(element, classes, children) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** `html("p.quiet", {title}, "text", child)`: a tag with its classes, attributes if any, then children. */
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return assemble(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return assemble(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const largest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capital(text).replace(/(?<![.!?])$/, ".");
const percent = (share) => `${Math.round(share * 100)}%`;
const tokens = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
/** A column of amounts passes its largest as `scale`, so that the points line up. */
const dollars = (amount, scale = amount) => (amount == null ? "unpriced" : `$${amount.toFixed(scale < 0.1 ? 4 : 2)}`);
const promptTokens = (usage) => usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
const allTokens = (usage) => promptTokens(usage) + usage.output_tokens;

function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const badge = (tone, text) => html(`span.badge.${tone}`, text);
const dotted = (...parts) => parts.filter(Boolean).map((part, place) => [place > 0 && " · ", part]);
const figure = (name, value, note) => html("div", html("dt", name), html("dd", value, note && html("small", note)));

function bar(share) {
  return html("span.bar", { "aria-hidden": true }, html("span", { style: { width: percent(share || 0) } }));
}

/** A heading is its text, or `[text, class]`. */
function table(headings, rows) {
  const cell = ([text, kind = "plain"]) => html(`th.${kind}`, { scope: "col" }, text);
  const head = html(
    "thead",
    html(
      "tr",
      headings.map((heading) => cell([heading].flat())),
    ),
  );
  return html("div.card.scrolls", html("table", head, html("tbody", rows)));
}

/** Its content is made when it is first opened. */
function folded(summary, content) {
  const details = html("details", html("summary", summary));
  details.addEventListener("toggle", () => details.append(html("div", content())), { once: true });
  return details;
}

/** Shows the first `limit` items, and the rest on request. */
function firstOf(items, limit, noun, render) {
  const holder = html("div", render(items.slice(0, limit)));
  const showAll = () => fill(holder, render(items)).focus({ preventScroll: true });
  if (items.length > limit) {
    holder.tabIndex = -1;
    holder.append(html("button.more", { onclick: showAll }, `Show all ${count(items.length, noun)}`));
  }
  return holder;
}

function copyButton(label, text) {
  const button = html("button.copy", { "aria-live": "polite" }, label);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(button, "Copied");
    } catch {
      fill(button, "The browser refused");
    }
    setTimeout(() => fill(button, label), 1500);
  };
  return button;
}

const command = (line) => html("div.command", html("code", line), copyButton("Copy", line));
