// Unified diffs, with line numbers and the changed part of each line marked.

const DIFF_LINES_AT_FIRST = 400;
const DIFF_FILES_AT_FIRST = 30;
const NOTEWORTHY_HEADER = /^(new file|deleted file|new mode .*|rename from .*|GIT binary patch|Binary files)/;

/** Git quotes an unusual name, and writes its bytes outside ASCII in octal. */
function fileName(label) {
  const decoded = (run) =>
    new TextDecoder().decode(Uint8Array.from(run.match(/\d+/g), (digits) => parseInt(digits, 8)));
  const unescaped = (run, character) => character ?? decoded(run);
  const name = /^"(.*)"$/.exec(label)?.[1].replace(/(?:\\[0-7]{3})+|\\(["\\])/g, unescaped) ?? label;
  return name.replace(/^[ab]\//, "");
}

function parseDiff(patch) {
  const files = [];
  let file, before, after;
  let [leftBefore, leftAfter] = [0, 0];
  const begin = (path) => files.push((file = { path, notes: [], lines: [], added: 0, removed: 0 }));
  for (const line of patch.split(/\r?\n/)) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (line.startsWith("diff --git ")) {
      begin(fileName(line.replace(/^.* (?="?b\/)/, "")));
      leftBefore = leftAfter = 0;
    } else if (hunk && file) {
      [before, leftBefore, after, leftAfter] = hunk.slice(1).map((number) => Number(number ?? 1));
      file.lines.push({ kind: "hunk", text: line });
    } else if (line.startsWith("\\")) {
      file?.lines.push({ kind: "hunk", text: line });
    } else if (leftBefore > 0 || leftAfter > 0) {
      const kind = { "+": "added", "-": "removed" }[line[0]] ?? "same";
      const row = { kind, text: line.slice(1) };
      if (kind !== "added") [row.before, leftBefore] = [before++, leftBefore - 1];
      if (kind !== "removed") [row.after, leftAfter] = [after++, leftAfter - 1];
      if (kind !== "same") file[kind]++;
      file.lines.push(row);
    } else if (/^(---|\+\+\+) /.test(line)) {
      if (!file || file.lines.length) begin("");
      if (!line.startsWith("/dev/null", 4)) file.path = fileName(line.slice(4).split("\t")[0]);
    } else {
      const note = NOTEWORTHY_HEADER.exec(line)?.[1];
      if (note) file?.notes.push(/binary/i.test(note) ? "binary" : note);
    }
  }
  return files;
}

/** Where as many lines are added as were removed, notes in each pair the part that differs. */
function markChanges(lines) {
  const end = (from, kind) => {
    while (lines[from]?.kind === kind) from++;
    return from;
  };
  for (let start = 0; start < lines.length; ) {
    const middle = end(start, "removed");
    const stop = end(middle, "added");
    if (stop - middle === middle - start) {
      for (let place = start; place < middle; place++) markPair(lines[place], lines[place + middle - start]);
    }
    start = Math.max(stop, start + 1);
  }
}

function markPair(removed, added) {
  const [old, next] = [removed, added].map((line) => line.text.match(/[\p{L}\p{N}_]+|[-+*\/%=<>!&|]+|./gsu) ?? []);
  const most = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === next[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const split = (words) =>
    [words.slice(0, head), words.slice(head, words.length - tail), words.slice(words.length - tail)].map((part) =>
      part.join(""),
    );
  const [kept, , keptToo] = split(old);
  // Marking nearly all of a line says nothing.
  const isAlike = (kept + keptToo).trim().length * 3 > removed.text.trim().length;
  if (isAlike) [removed.parts, added.parts] = [split(old), split(next)];
}

function diffLine({ kind, text, parts, before, after }) {
  const code = parts ? [parts[0], parts[1] && html("mark", parts[1]), parts[2]] : text;
  const sign = { added: "+", removed: "−" }[kind];
  const gutter = [before, after, sign].map((mark) => html("span", mark));
  return html(`div.line.${kind}`, gutter, html("code", code));
}

function diffSize(files) {
  const [added, removed] = ["added", "removed"].map((kind) => sum(files, (file) => file[kind]));
  return html("span.size", html("span.good", `+${added}`), " ", html("span.bad", `−${removed}`));
}

function diffView(patch) {
  const files = parseDiff(patch);
  // A patch that was handed to `select` may be anything.
  if (!files.length) return html("pre.output", patch);
  const fileView = (file) => {
    markChanges(file.lines);
    const name = html(
      "div.name",
      html("code", file.path),
      file.notes.map((note) => badge("plain", note)),
    );
    name.append(diffSize([file]));
    return html(
      "div.diff",
      name,
      firstOf(file.lines, DIFF_LINES_AT_FIRST, "line", (lines) => lines.map(diffLine)),
    );
  };
  return firstOf(files, DIFF_FILES_AT_FIRST, "file", (shown) => shown.map(fileView));
}
