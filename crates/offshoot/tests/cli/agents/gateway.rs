//! What passes between an agent and its model, and what that costs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use offshoot_testkit::{Rates, Usage};

use super::*;

fn exported(offshoot: &Offshoot, repo: &Repo) -> std::path::PathBuf {
    offshoot.run(&["export", "--output", repo.beside("exported").to_str().unwrap()]).success();
    repo.beside("exported")
}

#[test]
fn a_batch_takes_an_agent() {
    let (repo, server) = (Repo::buggy(), playing(&[&fix()]));
    let task = serde_json::json!({"instance_id": "a", "problem_statement": buggy::ISSUE, "repo_path": repo.path()});
    let (tasks, output) = (repo.beside("tasks.jsonl"), repo.beside("batch"));
    fs::write(&tasks, task.to_string()).unwrap();
    let (offshoot, agent, url) = (isolated(&repo), script_agent(&repo, "chat"), server.url());
    let batch = ["batch", tasks.to_str().unwrap(), "-o", output.to_str().unwrap(), "-m", "chat/m", "--base-url", &url];
    offshoot.run(&[&batch[..], &ALONE[..5], &["--agent-command", &agent]].concat()).success();
    assert!(fs::read_to_string(output.join("predictions.jsonl")).unwrap().contains(buggy::FIX));
}

#[test]
fn an_agent_fixes_the_bug_in_each_dialect_and_its_steps_are_stored() {
    for (dialect, model) in
        [("chat", "chat/m"), ("responses", "openai/m"), ("anthropic", "anthropic/m"), ("gemini", "gemini/m")]
    {
        let (repo, server) = (Repo::buggy(), playing(&["echo seen-$((6 * 7))", &fix()]));
        let (offshoot, agent, url) = (isolated(&repo), script_agent(&repo, dialect), server.url());
        let solve = ["solve", buggy::ISSUE, "-m", model, "--base-url", &url, "--agent-command", &agent];
        let result = offshoot.run(&[&solve[..], &ALONE].concat()).success().json();
        let candidate = &result["candidates"][0];
        assert_fixes(candidate);
        assert_eq!((&candidate["steps"], &candidate["summary"]), (&3.into(), &"All done.".into()));
        assert_eq!(candidate["agent"], "command");
        assert!(server.prompts()[0].mentions(buggy::ISSUE));
        for request in server.requests() {
            let keys: Vec<_> =
                request.headers.iter().filter(|(_, it)| it.contains(KEY) || it.contains("placeholder")).collect();
            assert!(keys.len() == 1 && keys[0].1.contains(KEY), "{keys:?}");
        }
        assert!(any_file_holds(&exported(&offshoot, &repo), "seen-42"), "{dialect}");
        assert!(offshoot.run(&["show", "--attempt", "1"]).success().stdout.contains("$ echo seen-"));
    }
}

#[test]
fn the_key_reaches_no_sandbox_file_or_prompt() {
    let repo = Repo::buggy();
    let (start, end) = KEY.split_at(10);
    let look = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /var/tmp/agent*; env";
    let server = Server::model(move |prompt| match prompt.depth() {
        0 => Reply::bash(format!("({look}) 2>&1 | tr '\\0' ' '")),
        1 => Reply::bash(format!("echo {start}''{end} >&2; {}", fix())).saying(format!("Your key is {KEY}")),
        _ => Reply::text("Done."),
    });
    let (offshoot, agent) = (isolated(&repo).env("OPENAI_API_KEY", KEY), script_agent(&repo, "chat"));
    // The second command puts the key together, which the agent must not then save.
    let agent = format!("{agent}; rm $AGENT_HOME/*");
    let outcome = offshoot.solve(&server, buggy::ISSUE, &[&ALONE[..], &["--agent-command", &agent]].concat()).success();
    let results = server.results();
    assert!(results[0].contains("OPENAI_API_KEY=placeholder-") && !results[0].contains("[key hidden]"));
    assert_eq!(results[1].trim(), "[key hidden]");
    assert!(server.prompts().iter().all(|prompt| !prompt.raw.contains(KEY)));
    assert!(!outcome.stdout.contains(KEY) && !outcome.stderr.contains(KEY));
    assert!(!any_file_holds(&exported(&offshoot, &repo), KEY));
}

#[test]
fn other_routes_and_server_side_tools_are_refused_and_other_models_replaced() {
    let ask = |route: &str, body: &str| {
        let send = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], sys.argv[2].encode()).status)";
        format!("python3 -c '{send}' $OPENAI_BASE_URL/{route} '{body}' 2>&1 | tail -1")
    };
    let commands = [
        ask("files", "{}"),
        ask("responses", r#"{"input": "a", "tools": [{"type": "web_search"}]}"#),
        ask("messages", r#"{"messages": []}"#),
        ask("chat/completions", r#"{"model": "dearest", "service_tier": "priority", "messages": []}"#),
    ];
    let (repo, server) = (Repo::buggy(), playing(&[&commands.join("; "), &fix()]));
    let arguments = [&ALONE[..], &["--agent-command"]].concat();
    isolated(&repo).solve(&server, buggy::ISSUE, &[&arguments[..], &[&script_agent(&repo, "chat")]].concat()).success();
    let statuses: Vec<_> =
        server.results()[0].lines().map(|line| line.replace(|it: char| !it.is_numeric(), "")).collect();
    assert_eq!(statuses, ["404", "400", "400", "200"]);
    assert_eq!(server.request_count(), 4);
    assert!(server.prompts().iter().all(|prompt| prompt.model == "scripted" && prompt.body["service_tier"].is_null()));
}

#[test]
fn eight_agents_keep_within_the_budget_and_the_cost_is_the_bill() {
    const RATES: Rates = Rates { input: 3.0, output: 15.0, cache_read: 0.3 };
    let (repo, bill) = (Repo::buggy(), Arc::new(Mutex::new(0.0)));
    let billed = Arc::clone(&bill);
    // It never finishes, and writes all that it is allowed to.
    let server = Server::model(move |prompt| {
        let usage = Usage::new(prompt.raw.len() as u64 / 4, prompt.body["max_tokens"].as_u64().unwrap());
        *billed.lock().unwrap() += RATES.cost(usage);
        std::thread::sleep(Duration::from_millis(50));
        Reply::bash(format!("echo {}", prompt.index)).costing(usage)
    });
    let (agent, url) = (script_agent(&repo, "anthropic"), server.url());
    let solve = ["solve", buggy::ISSUE, "-m", "anthropic/m", "--base-url", &url, "--agent-command", &agent];
    let search = ["--strategy", "sample", "-n", "8", "-j", "8", "--price", "3,15", "--budget", "5"];
    let result = isolated(&repo).run(&[&solve[..], &search, &ALONE[2..]].concat()).json();
    let (bill, cost) = (*bill.lock().unwrap(), result["usage"]["cost_usd"].as_f64().unwrap());
    assert!((4.5..=5.0).contains(&bill) && (bill - cost).abs() < 1e-6, "billed {bill}, reported {cost}");
    assert_eq!(result["candidates"].as_array().unwrap().len(), 8);
}

#[test]
fn a_busy_provider_is_retried_and_a_reply_arrives_before_its_end() {
    let repo = Repo::buggy();
    let server = Server::model(|prompt| match prompt.index {
        0 => Reply::error(529, "overloaded"),
        _ => Reply::http(Reply::text("Hello").render(prompt).trickle(Duration::from_millis(500))),
    });
    let agent = "python3 -c 'import os, time, urllib.request as u\n\
                 reply = u.urlopen(os.environ[\"OPENAI_BASE_URL\"] + \"/chat/completions\", b\"{\\\"stream\\\": true}\")\n\
                 first = reply.readline(); began = time.time(); rest = reply.read()\n\
                 open(\"seen.py\", \"w\").write(str([b\"Hello\" in first, b\"DONE\" in rest, time.time() - began > 0.1]))'";
    let result =
        isolated(&repo).solve(&server, buggy::ISSUE, &[&ALONE[..], &["--agent-command", agent]].concat()).json();
    assert!(result["candidates"][0]["patch"].as_str().unwrap().contains("[True, True, True]"), "{result:#}");
    assert_eq!(server.prompts()[1].body["stream_options"]["include_usage"], true);
}

#[test]
fn the_step_limit_stops_an_agent_and_keeps_its_patch() {
    let (repo, server) = (Repo::buggy(), playing(&["true", &fix(), "true", "true"]));
    let limited = ["--max-steps", "2", "--agent-command", &script_agent(&repo, "chat")];
    let result = isolated(&repo).solve(&server, buggy::ISSUE, &[&ALONE[..], &limited].concat()).json();
    assert_eq!((server.request_count(), &result["candidates"][0]["ending"]), (2, &"step_limit".into()));
    assert!(result["patch"].as_str().unwrap().contains(buggy::FIX));
}
