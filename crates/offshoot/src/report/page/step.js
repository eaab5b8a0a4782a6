// One step in full. A place is `{lane, depth}`: an index into the lanes, and a step's number from 1.

const isAttempt = (lane) => data.lanes[lane].role === "coder";
/** An agent's name may end in a digest of its question, which tells it from its namesake of an earlier choice. */
const shortName = (name) => name.replace(/ \([0-9a-f]+\)$/, "");
const laneName = (lane) => capital(shortName(data.lanes[lane].name));
const lengthOf = (lane) => data.lanes[lane].inherited + data.lanes[lane].steps.length;

/** The lane that took the step, which may be an ancestor of the one that names it. */
function authorOf({ lane, depth }) {
  while (depth > 0 && depth <= data.lanes[lane].inherited) lane = data.lanes[lane].parent;
  return lane;
}

function stepAt(place) {
  const lane = data.lanes[authorOf(place)];
  return lane.steps[place.depth - lane.inherited - 1];
}

const pathOf = (lane, length) => Array.from({ length }, (_, index) => stepAt({ lane, depth: index + 1 }));

function patchAt({ lane, depth }) {
  const edits = pathOf(lane, depth).flatMap((step) => step.edits);
  return [...new Map(edits.map((edit) => [edit.path, edit.diff])).values()].join("");
}

const part = (title, ...content) => html("div.part", html("h4", title), content);
const prose = (title, text, kind = "plain") => text?.trim() && part(title, html(`p.prose.${kind}`, text.trim()));

/** A message to the model. A long one would push the step itself out of sight. */
function told(title, text) {
  const message = () => html("pre.output.told", text);
  return text && (text.length > 300 ? folded(title, message) : part(title, message()));
}

function parseArguments(text) {
  try {
    const parsed = JSON.parse(text);
    return parsed?.constructor === Object ? parsed : null;
  } catch {
    return null;
  }
}

function callView({ name, arguments: text, result }, isDiffShown) {
  const fields = parseArguments(text);
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const field = ([key, value]) => [html("dt", key), html("dd", html("pre", shown(value)))];
  const list = (entries) => entries.length > 0 && html("dl.fields", entries.map(field));
  const entries = Object.entries(fields ?? {});
  const isCommand = ([key]) => name === "bash" && key === "command";
  // The diff says the same more clearly.
  const isEditText = ([key]) => isDiffShown && ["old_str", "new_str", "file_text"].includes(key);
  const editText = entries.filter(isEditText);
  const output = result?.content && html(result.is_error ? "pre.output.failed" : "pre.output", result.content);
  return part(
    name === "bash" ? "Command" : ["Call ", html("code", name)],
    !fields && html("pre.shell", text),
    entries.filter(isCommand).map(([, line]) => html("pre.shell", shown(line))),
    list(entries.filter((entry) => !isCommand(entry) && !isEditText(entry))),
    editText.length ? folded("Its text and its result", () => [list(editText), output]) : output,
  );
}

/** `scores` are pairs of a name and the terms of a score. */
function uctTable(scores) {
  const ifUsed = (item) => (scores.some(([, { neighbours }]) => neighbours) ? [item] : []);
  const names = ["Value", "+ Exploration", "+ Early depth", "− Depth", ...ifUsed("+ Neighbours"), "= UCT"];
  const headings = names.map((text) => [text, "number"]);
  const row = ([name, { value, exploration, early_depth_bonus: bonus, depth_penalty: penalty, neighbours }]) => {
    const total = value + exploration + bonus - penalty + neighbours;
    const terms = [value, exploration, bonus, penalty, ...ifUsed(neighbours), total];
    return html(
      "tr",
      html("td", name),
      terms.map((term) => html("td.number", term.toFixed(1))),
    );
  };
  return table(["Score", ...headings], scores.map(row));
}

const expansions = (selections) => selections.map((terms, place) => [`Expansion ${place + 1}`, terms]);
const valueTone = (reward) => (reward >= 50 ? "good" : reward >= 0 ? "warn" : "bad");

function valuationView({ value, visits, selections, last }) {
  if (value.reward == null) return prose("Duplicate", value.explanation);
  const source = dotted(value.by_model ? "by the value model" : "by rule", count(visits, "visit"));
  return part(
    "Value",
    html("p", badge(valueTone(value.reward), Math.round(value.reward)), " ", html("span.quiet", source)),
    html("p.prose", value.explanation),
    value.feedback && html("p.prose", html("b", "Advice for a sibling: "), value.feedback),
    uctTable([...expansions(selections), ["At the end", last]]),
  );
}

function retryView({ lane, depth }) {
  if (!isAttempt(lane) || !data.argument) return null;
  if (!data.has_files) return html("p.quiet", "This run's files have been cleaned up, so it cannot branch here.");
  const line = command(`offshoot retry ${data.argument} --from ${lane + 1}:${depth}`);
  return [line, !data.verdict && html("p.quiet", "That works once the run is finished.")];
}

function rootView() {
  const scores = data.root_selections.length > 0 && part("Tree search", uctTable(expansions(data.root_selections)));
  return [html("h3", "The start"), prose("Issue", data.issue), scores];
}

function stepView(place) {
  if (place.depth === 0) return rootView();
  const [step, author] = [stepAt(place), authorOf(place)];
  const own = step.edits.map((edit) => edit.own ?? edit.diff).join("");
  const patch = patchAt(place);
  const reward = step.valuation?.value.reward;
  const value = reward != null && badge(valueTone(reward), `value ${Math.round(reward)}`);
  const facts = dotted(
    author !== place.lane && `inherited from ${data.lanes[author].name}`,
    step.seconds != null && `at ${duration(step.seconds)}`,
    `${tokens(promptTokens(step.usage))} tokens in, ${tokens(step.usage.output_tokens)} out`,
    step.usage.cost_usd != null && dollars(step.usage.cost_usd),
  );
  return [
    html("div.title", html("h3", `${laneName(place.lane)}, step ${place.depth} `, value), html("span.quiet", facts)),
    retryView(place),
    told("What it was told first", step.note),
    prose("Reasoning", step.reasoning, "thought"),
    prose("Said", step.text),
    step.calls.map((call) => callView(call, own !== "")),
    own && part("What this step changed", diffView(own)),
    patch && patch !== own && folded("The whole patch after this step", () => diffView(patch)),
    told("What it was told afterwards", step.nudge),
    told("What the conversation starts again from", step.compaction),
    step.valuation && valuationView(step.valuation),
  ];
}
