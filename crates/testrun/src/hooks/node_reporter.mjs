// Writes one JSON line for each test of `node --test`, named by its file and the suites around it.
import { readFileSync } from "node:fs";
import { relative } from "node:path";

const { root } = JSON.parse(readFileSync(new URL("request.json", import.meta.url)));

export default async function* report(events) {
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if ((type !== "test:pass" && type !== "test:fail") || data.details?.type === "suite") continue;
    const file = data.file ? relative(root, data.file.replace(/^file:\/\//, "")) : undefined;
    const path = [...names.slice(0, data.nesting), data.name].join(" > ");
    // A file that declares no test, or fails to load, is reported as a test named after it.
    const id = !file ? path : data.nesting === 0 && data.file.endsWith(data.name) ? file : `${file}::${path}`;
    const outcome = data.skip || data.todo ? "skipped" : type === "test:pass" ? "passed" : "failed";
    const error = data.details?.error;
    const said = data.skip || (error && (error.cause?.stack ?? error.message));
    const message = said ? String(said).toWellFormed?.() : undefined;
    yield JSON.stringify({ id, file, outcome, message }) + "\n";
  }
}
