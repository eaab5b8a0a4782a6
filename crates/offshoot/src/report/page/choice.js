// The winner, the other candidates, and the evidence and votes that chose among them.

const VERIFIED_TONES = { accept: "good", reproduction: "good", regressions: "warn", none: "warn" };
const STATES = {
  running: ["plain", "running"],
  interrupted: ["warn", "interrupted"],
  solved: ["good", "patch chosen"],
  fails_check: ["bad", "fails a check"],
  no_patch: ["bad", "no patch"],
};
const ROWS_AT_FIRST = 60;

const candidates = data.outcome?.candidates ?? [];
const candidateOfLane = new Map(candidates.map((candidate, index) => [candidate.attempt - 1, index]));
const assessmentOf = (index) => data.verdict?.assessments[index];
const isWinner = (index) => index === data.outcome.winner;

function candidateBadge(index) {
  const { patch, regressions, accepted, dropped, cluster } = candidates[index];
  if (isWinner(index)) return data.outcome.failure ? badge("bad", "best, but fails") : badge("chosen", "chosen");
  if (patch == null) return badge("plain", "no patch");
  if (regressions.length) return badge("bad", `breaks ${count(regressions.length, "test")}`);
  if (accepted === false) return badge("bad", "not accepted");
  if (dropped) return badge("warn", "dropped");
  return cluster === candidates[data.outcome.winner]?.cluster ? badge("good", "same change") : null;
}

function laneBadge(lane) {
  const { ending } = data.lanes[lane];
  const ofPatch = candidateOfLane.has(lane) && (ending || data.verdict) && candidateBadge(candidateOfLane.get(lane));
  return ofPatch || (isAttempt(lane) && ending !== "done" && badge("plain", ending ?? "unfinished"));
}

function candidateName(index) {
  const { attempt, label } = candidates[index];
  return attempt ? laneLink(attempt - 1) : label;
}

/** How many tests ran, what none of them judged, and the patch's own reproduction. */
function testEvidence(index) {
  const { suites, untested, reproduction } = candidates[index];
  const counts = (suite) =>
    html(
      "p.quiet",
      html("code", suite.command),
      `: ${suite.ran_on_patch} ran, of ${suite.passed_on_base} passing on the base`,
      suite.failed_on_base > 0 && ` and ${suite.failed_on_base} failing there`,
      suite.skipped_on_base > 0 && `, with ${suite.skipped_on_base} skipped`,
      suite.not_run_because && `: ${suite.not_run_because}`,
    );
  const ending = (title, { status, output }) => [
    html("p", `${title}: ${status == null ? "ran out of time" : `exit status ${status}`}`),
    output && html("pre.output", output),
  ];
  const proof = isWinner(index) && !data.outcome.failure && data.outcome.verified_by;
  return [
    proof && html("p", "Verified by ", html("code", proof)),
    suites.map(counts),
    untested.map((why) => html("p.notice.warn", html("b", "Untested: "), why)),
    reproduction &&
      folded(`Its author's check${reproduction.shows_fix ? "" : ", which proves nothing"}`, () => [
        html("pre.output", reproduction.command),
        ending("Without the patch", reproduction.base),
        ending("With it", reproduction.patched),
      ]),
  ];
}

/** What the checks found that the reader should see before trusting the patch. */
function findings(index) {
  const { regressions, removed, contested, waived, left_out: leftOut, dropped, review } = candidates[index];
  const checks = assessmentOf(index)?.checks;
  const names = (items) =>
    html(
      "ul",
      items.map((item) => html("li", html("code", item))),
    );
  const list = (tone, title, items) =>
    items?.length > 0 && html(`div.notice.${tone}`, html("b", title), firstOf(items, 5, "name", names));
  return [
    dropped && !regressions.length && html("p.notice.warn", sentence(dropped)),
    list("bad", "Breaks", regressions),
    list("warn", "Removed: the patch deletes or skips these", removed),
    list("warn", "Contested: these fail, and the patch rewrites them", contested),
    list("warn", "Waived: these fail, and a model found that they contradict the issue", waived),
    review && reviewView(review),
    list("plain", "Set aside as flaky", checks?.flaky),
    list("plain", "Left out of the patch", leftOut),
    testEvidence(index),
    checks?.failure_output &&
      folded("What the failing checks printed", () => html("pre.output", checks.failure_output)),
  ];
}

function reviewView({ confidence, explanation, faults, waived }) {
  const tone = confidence >= 80 ? "plain" : confidence >= 50 ? "warn" : "bad";
  const points = [...faults, ...waived.map(({ test, quote }) => `Waived ${test}, since the issue says: “${quote}”`)];
  const items = points.map((point) => html("li", point));
  return html(
    `div.notice.${tone}`,
    html("b", `The reviewer's confidence is ${confidence} of 100`),
    html("p.prose", explanation),
    items.length > 0 && html("ul", items),
  );
}

function stagesView() {
  const stage = ({ stage, reason, remaining }) => {
    const left = html("span.quiet", `${remaining.length} left`);
    return html("li", html("div.title", html("b", capital(stage)), left), html("p.prose", sentence(reason)));
  };
  const stages = data.verdict?.stages ?? [];
  return stages.length > 0 && html("aside", html("h4", "How it was chosen"), html("ol.stages", stages.map(stage)));
}

function resultView() {
  const { winner, patch, reason, failure, verified, notices, none_of_these: isDoubted } = data.outcome;
  const next = (verb) => data.argument && command(`offshoot ${verb} ${data.argument}`);
  const [word, clause] = data.verification;
  const check = html("p", badge(VERIFIED_TONES[verified], word), " ", sentence(clause));
  const chosen = () => [
    html(
      "div.title",
      html("h3", candidateName(winner), failure ? " is the best" : " was chosen"),
      copyButton("Copy the patch", patch),
    ),
    html("p.prose", sentence(reason)),
    failure ? html("p.notice.bad", `It fails a check: ${failure}`) : check,
    isDoubted && html("p.notice.warn", "The selector agents found every candidate wrong."),
    findings(winner),
    prose("In its author's words", candidates[winner].summary),
    diffView(patch),
    next("apply"),
  ];
  const unfinished = () => [
    html("h3", "No patch has been chosen yet"),
    data.summary.state !== "running" && next("resume"),
  ];
  const ending = data.outcome.no_change ? "The attempts found nothing to change" : "There is no patch";
  const none = () => [html("h3", ending), html("p.prose", sentence(reason))];
  const story = (patch ? chosen : data.verdict ? none : unfinished)();
  const notes = notices.map((notice) => html("p.notice.plain", notice));
  return html("div.card.result", html("div.story", story, notes), stagesView());
}

/** Each is a heading, a class, and what a candidate has there. Those that a selector left empty are not shown. */
function candidateColumns() {
  const share = (value) => value != null && [bar(value), percent(value)];
  const origin = (from) => (from ? `branch at ${from.attempt}:${from.step}` : "from the start");
  const columns = [
    ["Status", "plain", ({ index }) => candidateBadge(index) ?? (data.verdict && badge("plain", "runner-up"))],
    ["Path", "quiet", (it) => it.attempt && dotted(count(it.steps, "step"), origin(it.branched_from))],
    ["Lines", "plain", ({ patch }) => patch && diffSize(parseDiff(patch))],
    ["Confidence", "plain", ({ review }) => share(review && review.confidence / 100)],
    ["Cluster", "number", ({ patch, cluster }) => patch && data.verdict && String(cluster)],
    ["Votes", "number", ({ votes }) => votes > 0 && Number(votes.toFixed(2))],
    ["Overlap", "plain", ({ overlap }) => share(overlap)],
    ["Tests", "plain", ({ tests }) => share(tests)],
    ["Score", "number", ({ score }) => score?.toFixed(2)],
  ];
  return columns.filter(([, , cell]) => candidates.some((_, index) => cell(factsOf(index))));
}

const factsOf = (index) => ({ ...assessmentOf(index), ...candidates[index], index });

function candidateTable(shown) {
  const columns = candidateColumns();
  const row = (index) => {
    const cells = columns.map(([, kind, cell]) => html(`td.${kind}`, cell(factsOf(index))));
    return html(isWinner(index) ? "tr.winner" : "tr", html("th", { scope: "row" }, candidateName(index)), cells);
  };
  return table(["Candidate", ...columns], shown.map(row));
}

function comparisonPane(name, choices, first) {
  const content = html("div");
  const options = choices.map((index) => html("option", { value: index }, candidates[index].label));
  const menu = html("select", { "aria-label": name }, options);
  const status = html("span");
  menu.value = first;
  menu.onchange = () => {
    const index = Number(menu.value);
    const { summary, patch } = candidates[index];
    fill(status, candidateBadge(index));
    fill(content, diffView(patch), summary && html("p.prose.quiet", summary), findings(index));
  };
  menu.onchange();
  return html("div.card.pane", html("div.pick", menu, status), content);
}

function candidatesView() {
  const merit = ({ score, review, patch }) => (score != null ? score + 10 * (review?.confidence ?? 0) : patch ? -1e8 : -1e9);
  const rank = (index) => (isWinner(index) ? 1e9 : merit(candidates[index]));
  const ranked = candidates.map((_, index) => index).sort((a, b) => rank(b) - rank(a));
  const patched = ranked.filter((index) => candidates[index].patch);
  const rival = patched.find((index) => candidates[index].cluster !== candidates[patched[0]].cluster) ?? patched[1];
  const panes = () => [
    comparisonPane("Left patch", patched, patched[0]),
    comparisonPane("Right patch", patched, rival),
  ];
  // A lone patch that won is already shown as the result.
  const lone = patched.length === 1 && !isWinner(patched[0]) && comparisonPane("Patch", patched, patched[0]);
  return [
    firstOf(ranked, ROWS_AT_FIRST, "candidate", candidateTable),
    patched.length > 1 ? html("div.sides", panes()) : lone,
  ];
}

/** The tests written for the issue, then the project's own that some candidate breaks or fixes. */
function testRows() {
  const { candidates: columns = [], matrix = { rows: [] } } = data.verdict?.cross_run ?? {};
  const source = (author) =>
    ({ tester: "the tester", base: "the project" })[author] ?? candidates[columns[author.candidate]].label;
  const rows = matrix.rows.map(({ name, author, base, verdicts }) => {
    const results = new Map(verdicts.map((verdict, position) => [columns[position], verdict]));
    return { name, source: source(author), base, results };
  });
  const own = new Map(rows.filter((row) => row.source === "the project").map((row) => [row.name, row]));
  const note = (index, base, verdict) => (name) => {
    if (!own.has(name)) rows.push(own.set(name, { name, source: "the project", base, results: new Map() }).get(name));
    own.get(name).results.set(index, verdict);
  };
  candidates.forEach(({ regressions, removed, contested, waived }, index) => {
    regressions.forEach(note(index, "pass", "fail"));
    removed.forEach(note(index, "pass", "removed"));
    contested.forEach(note(index, "pass", "contested"));
    waived.forEach(note(index, "pass", "waived"));
    assessmentOf(index)?.checks.fixed.forEach(note(index, "fail", "pass"));
  });
  return merged(rows);
}

/** Attempts often write the same test. Rows that differ in nothing but their source become one. */
function merged(rows) {
  const distinct = new Map();
  for (const row of rows) {
    const key = JSON.stringify([row.name, row.base, [...row.results]]);
    const earlier = distinct.get(key);
    distinct.set(key, earlier ? { ...row, source: `${earlier.source}, ${row.source}` } : row);
  }
  return [...distinct.values()];
}

const TEST_MARKS = {
  pass: ["good", "✓", "passes"],
  fail: ["bad", "✗", "fails"],
  removed: ["warn", "R", "removed"],
  contested: ["warn", "C", "contested"],
  waived: ["warn", "W", "waived"],
  no_evidence: ["plain", "?", "no evidence"],
  unbroken: ["plain", "✓", "not found broken"],
  not_run: ["quiet", "·", "not run"],
};

function testsView() {
  const rows = testRows();
  if (!rows.length) return null;
  const columns = candidates.map((_, index) => index).filter((index) => candidates[index].patch);
  const used = new Set();
  const cell = (verdict) => {
    const [tone, mark, meaning] = TEST_MARKS[verdict];
    used.add(verdict);
    return html("td.verdict", html(`span.badge.${tone}`, { role: "img", title: meaning, "aria-label": meaning }, mark));
  };
  const row = ({ name, source, base, results }) => {
    const otherwise = (index) =>
      source === "the project" && base === "pass" && assessmentOf(index)?.checks.ran ? "unbroken" : "not_run";
    const cells = columns.map((index) => cell(results.get(index) ?? otherwise(index)));
    return html(
      "tr",
      html("th.test", { scope: "row" }, html("code", name)),
      html("td.quiet.sources", source),
      cell(base),
      cells,
    );
  };
  const heading = (index) => [
    candidates[index].attempt ?? candidates[index].label,
    isWinner(index) ? "verdict.winner" : "verdict",
  ];
  const headings = ["Test", "From", ["Base", "verdict"], ...columns.map(heading)];
  const entry = (verdict) => html("span", badge(...TEST_MARKS[verdict]), TEST_MARKS[verdict][2]);
  const matrix = (shown) => [table(headings, shown.map(row)), html("div.legend", [...used].map(entry))];
  return firstOf(rows, ROWS_AT_FIRST, "test", matrix);
}

function ballotView({ voter, shown, choice, reason }, name) {
  const lane = data.lanes.findIndex((lane) => lane.name === voter);
  const words =
    { none_of_these: "none of these", abstained: "abstained" }[choice] ?? candidates[choice.candidate].label;
  const tone = isWinner(choice.candidate) ? "chosen" : choice === "none_of_these" ? "bad" : "plain";
  const order = shown.map((index, place) => `patch ${place + 1} is ${candidates[index].label}`).join(", ");
  return html(
    "div.card.ballot",
    html("div.title", html("b", lane < 0 ? capital(name) : laneLink(lane, capital(name))), badge(tone, words)),
    html("p.prose", reason),
    html("p.quiet.order", capital(order)),
  );
}

/** Ballots go by the round that their voter's name ends in. */
function votesView() {
  const rounds = new Map();
  for (const ballot of data.verdict?.ballots ?? []) {
    const voter = shortName(ballot.voter);
    const [, name = voter, title = voter] = /^(.*) (?:in|of) (round \d+)$/.exec(voter) ?? [];
    rounds.set(title, [...(rounds.get(title) ?? []), ballotView(ballot, name)]);
  }
  const round = ([title, ballots]) => [title.startsWith("round") && html("h4", title), html("div.ballots", ballots)];
  return rounds.size > 0 && [...rounds].map(round);
}
