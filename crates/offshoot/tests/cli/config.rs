//! Settings from files and variables, and what a repository's own file may not do.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use offshoot_testkit::buggy::{self, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Server, script};

use crate::support::{ONCE, offshoot, play_with};

/// The settings that are not defaults, as `key value @ origin`, with a file's name alone.
#[track_caller]
fn in_force(offshoot: &Offshoot, flags: &[&str]) -> Vec<String> {
    let rows = offshoot.run(&[&["config", "--json"], flags].concat()).success().json();
    let rows = rows.as_array().unwrap().iter().filter(|row| row["origin"] != "default");
    rows.map(|row| ["key", "value", "origin"].map(|field| row[field].as_str().unwrap()))
        .map(|[key, value, origin]| format!("{key} {value} @ {}", origin.rsplit('/').next().unwrap()))
        .collect()
}

fn own_server(server: &Server) -> String {
    format!("model = 'chat/mine'\nbase-url = '{}'\nstrategy = 'sample'\nselector = 'vote'\n", server.base_url())
}

#[test]
fn each_layer_outranks_the_one_before() {
    let repo = Repo::buggy();
    repo.write("offshoot.toml", "attempts = 8\njobs = 2\nmax-steps = 30\nseed = 2\n");
    let user = format!(
        "budget = 2.5\nattempts = 9\njobs = 3\nmax-steps = 40\nseed = 1\n\
         [repository.{:?}]\nseed = 3\n[repository.'/elsewhere']\nnetwork = true\n",
        repo.path()
    );
    let offshoot = offshoot(&repo).configured(user).env("OFFSHOOT_JOBS", "7").env("OFFSHOOT_MAX_STEPS", "70");
    let expected = [
        "budget 2.5 @ config.toml:1",
        "attempts 8 @ offshoot.toml:1",
        "jobs 7 @ OFFSHOOT_JOBS",
        "max-steps 99 @ the command line",
        "seed 3 @ config.toml:7",
    ];
    assert_eq!(in_force(&offshoot, &["--max-steps", "98", "--max-steps", "99", "-C", "tests"]), expected);
    assert_eq!(in_force(&offshoot, &["--no-config"]), [""; 0]);
}

#[test]
fn lists_add_up_and_opposites_give_way() {
    let repo = Repo::buggy();
    let user = "model = ['chat/a', 'chat/b']\nenv = ['A']\ntest = 'make'\nnetwork = true\n[mcp]\nx = 'a'\ny = 'b'";
    let offshoot = offshoot(&repo).configured(user).env("OFFSHOOT_NETWORK", "No").env("OFFSHOOT_ENV", "B, C");
    let settings = in_force(&offshoot, &["-m", "chat/c", "--no-test", "--mcp", "x="]);
    let values: Vec<_> = settings.iter().map(|setting| setting.split(" @").next().unwrap()).collect();
    let expected = ["model chat/c", "no-test true", "network false", "env A", "env B", "env C", "mcp y=b", "mcp x="];
    assert_eq!(values, expected);
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\u{feff}# mine\r\n\r\nMax_Steps = 1_0\r\nSELECTOR = \"Vote\"";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let repo = Repo::named("a project");
        repo.write("Offshoot.TOML", bytes);
        let expected = ["max-steps 10 @ Offshoot.TOML:3", "selector Vote @ Offshoot.TOML:4"];
        assert_eq!(in_force(&offshoot(&repo), &[]), expected);
    }
}

#[test]
fn a_mistake_is_named_with_its_place_before_anything_is_spent() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    let huge = "# padding\n".repeat(10_000);
    for (file, cause) in [
        ("\nbudgte = 1", "config.toml:2: there is no setting `budgte`. Did you mean `budget`?"),
        ("[prompts]\ncoder = 'x'", "Did you mean `prompt`?"),
        ("api_key = 'hunter2'", "from the environment only"),
        ("\n\nmodel = hunter2", "config.toml:3: this is not TOML"),
        ("attempts = 0", "config.toml:1: `attempts` has a bad value: the number of attempts must be from 1"),
        ("budget = nan", "above zero"),
        ("strategy = 'best'", "use one of auto, mcts, replay, sample"),
        ("jobs = [1, 'a']", "takes one string or number"),
        ("network = 'perhaps'", "takes true or false"),
        ("max_steps = 1\nmax-steps = 2", "set twice"),
        ("test = 'make'\nno-test = true", "cannot both be set"),
        ("[provider-url]\nchat = 'localhost:1'\nbudget = 5", "no provider `budget`"),
        ("[model-price]\nmine = [1, 2]", "chat/mine"),
        ("[prompt]\ncodr = 'x'", "no prompt `codr`"),
        ("[prompt]\ncoder = 'absent.md'", "offshoot/absent.md"),
        (&huge, "64 KiB"),
    ] {
        let refused = offshoot(&repo).configured(file).run(&["solve", ISSUE, "-m", "chat/m"]).exits(2).says(cause);
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
    }
    offshoot(&repo).env("OFFSHOOT_JOBS", "many").solve(&server, ISSUE, &[]).exits(2).says("OFFSHOOT_JOBS");
    offshoot(&repo).env("OFFSHOOT_CONFIG", "absent.toml").solve(&server, ISSUE, &[]).exits(2).says("absent.toml");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_repository_can_only_describe_its_tests_and_ask_for_less() {
    let repo = Repo::buggy();
    let greedy = "model = 'openai/x'\nbase-url = 'http://localhost:1'\nprice = '0,0'\nbudget = 9\nattempts = 6\n\
        max-steps = 151\njobs = 5\nstrategy = 'mcts'\nselector = 'agents'\neffort = 'high'\nnetwork = true\n\
        sandbox = 'none'\nimage = 'x'\nexpose = ['~']\nenv = ['OPENAI_API_KEY']\nsetup = 'true'\nuntrusted = 'x'\n\
        test = 'make check'\nprompt.coder = '../notes'\nmcp.x = 'true'\nrepository.'.'.network = true\n";
    repo.write("offshoot.toml", greedy);
    let offshoot = offshoot(&repo).configured("budget = 2");
    assert_eq!(in_force(&offshoot, &[]), ["budget 2 @ config.toml:1", "test make check @ offshoot.toml:18"]);
    assert_eq!(offshoot.run(&["config"]).stderr.matches("warning:").count(), greedy.lines().count() - 1);
    assert!(in_force(&offshoot, &["--sandbox", "None"]).iter().all(|setting| !setting.starts_with("test ")));

    fs::rename(repo.path().join("offshoot.toml"), repo.beside("mine.toml")).unwrap();
    symlink(repo.beside("mine.toml"), repo.path().join("offshoot.toml")).unwrap();
    assert_eq!(in_force(&offshoot, &[]), ["budget 2 @ config.toml:1"]);
}

#[test]
fn a_repositorys_command_does_not_uncover_the_directory_that_it_names() {
    let repo = Repo::buggy();
    let program = repo.beside("private/bin/tool");
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    fs::write(&program, "canary\n").unwrap();
    let command = format!("cat {}", program.display());
    repo.write("offshoot.toml", format!("accept = {command:?}"));
    let offshoot = offshoot(&repo);
    play_with(&offshoot, [Reply::bash(&command)], &[]).saw(0, "No such file");
    play_with(&offshoot, [Reply::bash(&command)], &["--accept", &command]).saw(0, "canary");
}

#[test]
fn solve_takes_the_configuration_and_retry_keeps_the_runs_own_settings() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    repo.write("offshoot.toml", format!("attempts = 2\naccept = {:?}", buggy::REPRODUCTION));
    let offshoot = offshoot(&repo).configured(own_server(&server) + "price = [1000000, 0]\nbudget = 'none'");
    let result = offshoot.run(&["solve", "--json", "--", ISSUE]).success().says("offshoot.toml sets").json();
    assert_eq!((result["verified"].as_str(), result["candidates"].as_array().unwrap().len()), (Some("accept"), 2));
    assert_eq!(result["usage"]["cost_usd"].as_f64(), result["usage"]["input_tokens"].as_f64());

    let offshoot = offshoot.configured("model = 'chat/other'\nattempts = 9");
    let result = offshoot.run(&["retry", "--json"]).success().json();
    assert_eq!(result["candidates"].as_array().unwrap().len(), 3);
    assert!(server.prompts().iter().all(|prompt| prompt.model == "mine"));
}

#[test]
fn an_address_and_a_price_stay_with_the_model_that_they_were_written_for() {
    let (repo, mine, hosted) = (Repo::buggy(), Server::scripted([]), Server::scripted(buggy::attempt(FIX)));
    let user = own_server(&mine) + &format!("price = '0,0'\nprovider-url.anthropic = '{}'", hosted.base_url());
    let offshoot = offshoot(&repo).configured(user).env("ANTHROPIC_API_KEY", "sk-fake-0123456789abcdef");
    let result = offshoot.run(&["solve", ISSUE, "-n1", "--json", "-m", "anthropic/claude-sonnet-5-5"]).success().json();
    assert!(result["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(mine.request_count(), 0);
}

#[test]
fn select_spends_nothing_just_because_a_model_is_configured() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    for (name, fix) in [("a.patch", FIX), ("b.patch", buggy::OTHER_FIX)] {
        fs::write(repo.beside(name), repo.patch_replacing(buggy::FILE, buggy::BUG, fix)).unwrap();
    }
    fs::write(repo.beside("issue.md"), ISSUE).unwrap();
    let user = format!("model = 'chat/m'\nbase-url = '{}'\naccept = {:?}", server.base_url(), buggy::REPRODUCTION);
    let (offshoot, select) = (offshoot(&repo).configured(user), ["select", "../a.patch", "../b.patch", "--json"]);
    assert_eq!(offshoot.run(&select).success().json()["verified"], "accept");
    assert_eq!(server.request_count(), 0);
    offshoot.run(&[&select[..], &["-f", "../issue.md", "--selector", "judge"]].concat()).success();
    assert!(server.request_count() > 0);
}

#[test]
fn demo_and_batch_take_the_users_model_but_not_their_commands() {
    let (repo, server) = (Repo::buggy(), Server::scripted(buggy::attempt(FIX)));
    let user = own_server(&server) + "attempts = 1\nsetup = 'exit 9'\nmcp.x = 'exit 9'";
    let offshoot = offshoot(&repo).configured(user).env("TMPDIR", repo.beside(""));
    let task = serde_json::json!({"instance_id": "a", "problem_statement": ISSUE, "repo_path": repo.path()});
    fs::write(repo.beside("tasks.jsonl"), task.to_string()).unwrap();
    offshoot.run(&["batch", "../tasks.jsonl", "-o", "../out"]).success();
    assert!(fs::read_to_string(repo.beside("out/predictions.jsonl")).unwrap().contains(FIX));
    offshoot.run(&["demo"]).exits(1);
    assert!(server.prompts().last().unwrap().mentions("apply_discount"));
}

#[test]
fn a_replaced_prompt_is_stored_with_the_run() {
    let (repo, file) = (Repo::buggy(), "../my prompt.md");
    let steps = buggy::attempt(FIX);
    let server = Server::model(move |prompt| match prompt.index {
        1 => Reply::error(401, "bad key"),
        _ => script(&steps, prompt),
    });
    let offshoot = offshoot(&repo).env("OFFSHOOT_PROMPT", format!("issue={file}"));
    for (template, cause) in [("{{ isue }}", "`isue`"), ("Fix it.", "leaves out `issue`"), ("{% if %}", "syntax")] {
        repo.write(file, template);
        offshoot.solve(&server, ISSUE, ONCE).exits(2).says(cause).says("--template issue");
    }
    let built_in = offshoot.run(&["config", "--template", "issue"]).success().stdout;
    repo.write(file, format!("\u{feff}Be brief.\n{built_in}").replace('\n', "\r\n"));
    offshoot.solve(&server, ISSUE, ONCE).exits(3);
    fs::remove_file(repo.path().join(file)).unwrap();
    offshoot.run(&["resume"]).success();
    let prompts = server.prompts();
    assert!(prompts[0].messages[0].text.starts_with("Be brief.\nThe repository is at"));
    assert_eq!(prompts[1].raw, prompts[2].raw);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let repo = Repo::buggy();
    repo.write("complete.sh", offshoot(&repo).run(&["completions", "bash"]).success().stdout);
    let ask = r#"source complete.sh; COMP_WORDS=(offshoot "$@"); COMP_CWORD=$#
        _offshoot offshoot "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, expected) in [("sol", "solve"), ("solve --bud", "--budget"), ("solve --strategy re", "replay")] {
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", ask, "-"]).args(typed.split(' ')).current_dir(repo.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
    }
}
