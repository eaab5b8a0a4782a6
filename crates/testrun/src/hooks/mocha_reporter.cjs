// Writes one JSON line when a Mocha test starts and one when it ends, so a crash or a kill loses no result.
const { appendFileSync } = require("fs");
const { relative } = require("path");
const { root } = require("./request.json");

module.exports = function (runner) {
  const write = (test, outcome, error) => {
    const file = test.file && relative(root, test.file);
    const id = [file, test.titlePath().join(" > ")].filter(Boolean).join("::");
    const message = error && Buffer.from(String(error.stack || error.message || error)).toString();
    appendFileSync(`${__dirname}/results.jsonl`, JSON.stringify({ id, file, outcome, message }) + "\n");
  };
  runner.on("test", (test) => write(test, "started"));
  runner.on("pass", (test) => write(test, "passed"));
  runner.on("pending", (test) => write(test, "skipped"));
  runner.on("fail", (test, error) => write(test, "failed", error));
};
