//! An attempt reaches neither the user's files nor their keys.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE};
use offshoot_testkit::{Reply, Repo, Running, Server};

use crate::support::{ONCE, files_under, offshoot, play, play_with};
use crate::upkeep::in_namespaces;

#[test]
fn destructive_commands_leave_the_users_files_alone() {
    let repo = Repo::buggy();
    repo.write(FILE, "uncommitted = True\n").write("untracked.txt", "mine\n");
    fs::create_dir(repo.beside("canary")).unwrap();
    fs::write(repo.beside("canary/file"), "mine\n").unwrap();
    let before = files_under(&repo.beside(""));
    let command = "git reset --hard; git clean -fdx; rm -rf .git ../canary; echo x > ../new; test -e .git || echo gone";
    play(&repo, [Reply::bash(command)]).saw(0, "gone");
    assert!(before == files_under(&repo.beside("")));
}

#[test]
fn a_key_goes_only_into_its_header() {
    const KEY: &str = "sk-fake-0123456789abcdef0123456789";
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo).env("OFFSHOOT_API_KEY", KEY).env("OPENAI_API_KEY", format!("{KEY}-other"));
    let server = Server::scripted([Reply::bash("env; cat /proc/[0-9]*/environ | tr '\\0' ' '"), buggy::edit(FIX)]);
    let outcome = offshoot.solve(&server, ISSUE, &[ONCE, &["--json"]].concat()).success();
    assert!(server.results()[0].contains("PATH="));
    for request in server.requests() {
        assert_eq!(request.header("authorization"), Some(format!("Bearer {KEY}").as_str()));
        assert!(!request.text().contains(KEY));
    }
    assert!(!outcome.stdout.contains(KEY) && !outcome.stderr.contains(KEY));
    for (path, bytes) in files_under(&offshoot.home()) {
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{}", path.display());
    }
}

#[test]
fn a_key_that_a_command_finds_is_masked() {
    const KEY: &str = "sk-fake-abcdef0123456789abcdef0123";
    let repo = Repo::with_files(&[("notes.txt", format!("my key: {KEY}\n"))]);
    let steps = [Reply::bash("cat notes.txt"), Reply::view("notes.txt")];
    let played = play_with(&offshoot(&repo).env("ANTHROPIC_API_KEY", KEY), steps, &[]);
    assert!(!played.saw(0, "my key").saw(1, "my key").results.concat().contains(KEY));
}

#[test]
fn secret_files_the_home_directory_and_the_store_are_out_of_sight() {
    let repo = Repo::buggy();
    repo.write(".env", "TOKEN=canary\n").write("tests/.env", "TOKEN=canary\n");
    fs::create_dir_all(repo.beside("home/.ssh")).unwrap();
    fs::write(repo.beside("home/.ssh/id"), "canary\n").unwrap();
    let offshoot = offshoot(&repo).env("HOME", repo.beside("home"));
    let store = format!("echo stored: $(find {} -type f 2>/dev/null | wc -l)", offshoot.home().display());
    let steps = [Reply::bash(format!("cat .env tests/.env ~/.ssh/id; {store}")), Reply::view(".env")];
    let played = play_with(&offshoot, steps, &[]);
    assert!(!played.saw(0, "stored: 0").results.concat().contains("canary"));
    assert_eq!(played.patch(), "");
}

#[test]
fn variables_paths_and_the_network_are_let_in_only_by_name() {
    let (repo, service) = (Repo::buggy(), Server::scripted([]));
    let (file, address) = (repo.beside("shared.txt"), service.url().replace("http://", "").replace(':', "/"));
    fs::write(&file, "shared text\n").unwrap();
    let probe = format!("echo $SETTING; cat {}; : 3<>/dev/tcp/{address} && echo reached", file.display());
    let offshoot = offshoot(&repo).env("SETTING", "chosen value");
    let closed = play_with(&offshoot, [Reply::bash(&probe)], &[]);
    let options = ["--env", "SETTING", "--expose", file.to_str().unwrap(), "--network"];
    let open = play_with(&offshoot, [Reply::bash(&probe)], &options);
    for text in ["chosen value", "shared text", "reached"] {
        open.saw(0, text);
        assert!(!closed.results[0].contains(text), "{}", closed.results[0]);
    }
}

#[test]
fn a_credential_that_is_passed_on_can_be_used_but_is_not_shown() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo).env("REGISTRY_TOKEN", "canary-0123456789");
    let played =
        play_with(&offshoot, [Reply::bash("env; echo length ${#REGISTRY_TOKEN}")], &["--env", "REGISTRY_TOKEN"]);
    assert!(!played.saw(0, "length 17").results[0].contains("canary"));
}

#[test]
fn toolchains_are_there_without_their_credentials() {
    let repo = Repo::buggy();
    let home = repo.beside("home");
    let files = [
        (".cargo/registry/crate", "cached\n"),
        (".cargo/credentials.toml", "token = 'canary'\n"),
        (".cargo/config.toml", "[build]\njobs = 2\n[registry]\ntoken = 'canary'\n"),
        (".m2/settings.xml", "<settings><servers><password>canary</password></servers></settings>"),
        (".gradle/gradle.properties", "password=canary\n"),
        (".npmrc", "_authToken=canary\n"),
        (".aws/credentials", "canary\n"),
        ("notes/private", "canary\n"),
    ];
    for (path, text) in files {
        fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        fs::write(home.join(path), text).unwrap();
    }
    repo.git(&["remote", "add", "origin", "https://me:canary@example.invalid/project"]);
    let steps = [Reply::bash("umount ~/.cargo/credentials.toml; grep -rh '' ~ .git/config")];
    let played = play_with(&offshoot(&repo).env("HOME", home), steps, &[]);
    assert!(!played.saw(0, "cached").saw(0, "jobs = 2").results[0].contains("canary"), "{:?}", played.results);
}

#[test]
fn opt_keeps_its_toolchains_and_loses_other_checkouts_and_credentials() {
    let repo = Repo::buggy();
    let opt = repo.beside("opt");
    let kept = ["sdk/lib/unnamed", "tool/bin/on-path", "tool/part/file", "named/script", "app/code", "other/exposed"];
    let hidden = [
        "other/code",
        "team/project/code",
        "app/.env",
        "app/.ssh/id",
        "tool/.npmrc",
        "closed/file",
        "team/app/config/production/secrets.yml",
    ];
    let checkouts = ["tool", "tool/part", "named", "other", "team/project"].map(|name| format!("{name}/.git/HEAD"));
    for name in kept.into_iter().chain(hidden).chain(checkouts.iter().map(String::as_str)) {
        fs::create_dir_all(opt.join(name).parent().unwrap()).unwrap();
        fs::write(opt.join(name), format!("<{name}>\n")).unwrap();
    }
    fs::set_permissions(opt.join("closed"), fs::Permissions::from_mode(0o700)).unwrap();
    let offshoot = offshoot(&repo).path_first("/opt/tool/bin".as_ref());
    let read_all = |exposed: &str| {
        let server = Server::scripted([Reply::bash("grep -rh '' /opt"), buggy::edit(FIX)]);
        let arguments = ["--no-test", "--setup", "test -s /opt/named/script", "--expose", exposed];
        let solve = offshoot.solve_command(&server, ISSUE, &[ONCE, &arguments].concat());
        let prelude = format!("mount --bind {} /opt", opt.display());
        Running::start(&mut in_namespaces(&prelude, &solve)).wait().success();
        server.results().remove(0)
    };
    let (narrowed, whole) = (read_all("/opt/other/exposed"), read_all("/opt"));
    for name in kept.into_iter().chain(hidden) {
        assert_eq!(narrowed.contains(&format!("<{name}>")), kept.contains(&name), "{name}: {narrowed}");
        assert!(whole.contains(&format!("<{name}>")), "{name}: {whole}");
    }
}

#[test]
fn the_users_sockets_are_out_of_reach_even_with_the_network_and_in_an_exposed_directory() {
    let (repo, name) = (Repo::buggy(), format!("offshoot-test-{}", fastrand::u64(..)));
    fs::create_dir(repo.beside("shown")).unwrap();
    let _by_path = UnixListener::bind(repo.beside("shown/socket")).unwrap();
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let connect = |address: &str| {
        Reply::bash(format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'"))
    };
    // Where the kernel's Landlock is too old, or is off, only the lack of a network keeps nameless sockets away.
    let landlock = "import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1) >= 6)";
    let can_scope = Command::new("python3").args(["-c", landlock]).output().unwrap().stdout == b"True\n";
    let arguments = ["--expose", "../shown", "--network"];
    let steps = [connect("../shown/socket"), connect(&format!("\\0{name}"))];
    let played = play_with(&offshoot(&repo), steps, &arguments[..if can_scope { 3 } else { 2 }]);
    played
        .saw(0, "ConnectionRefusedError")
        .saw(1, if can_scope { "PermissionError" } else { "ConnectionRefusedError" });
}

#[test]
fn a_key_that_an_attempt_writes_into_a_file_reaches_no_model() {
    const TOKEN: &str = "registry-0123456789abcdef";
    let leak = Reply::bash(format!("echo \"token = '$REGISTRY_TOKEN'\" >> {FILE}; seq 3000"));
    let steps =
        [Reply::bash("seq 3000"), leak, Reply::bash("seq 3000"), Reply::call("task_done", serde_json::json!({}))];
    let uses = [
        (ONCE, "Other attempts", None),
        (&["--strategy", "mcts", "--selector", "vote", "-n", "1"], "<issue>", None),
        (ONCE, "token = ", Some(3)),
    ];
    for (arguments, expected, overflows_at) in uses {
        let (repo, steps, has_overflowed) = (Repo::buggy(), steps.clone(), std::sync::atomic::AtomicBool::new(false));
        let server = Server::model(move |prompt| match prompt.results().len() {
            done if Some(done) == overflows_at && !has_overflowed.swap(true, std::sync::atomic::Ordering::SeqCst) => {
                Reply::error(400, "This model's maximum context length is 8192 tokens")
            }
            done => steps[done.min(3)].clone(),
        });
        let offshoot = offshoot(&repo).env("REGISTRY_TOKEN", TOKEN);
        offshoot.solve(&server, ISSUE, &[arguments, &["--no-test", "--env", "REGISTRY_TOKEN"]].concat()).success();
        if expected == "Other attempts" {
            offshoot.run(&["retry"]).success();
        }
        let sent: Vec<_> = server.requests().iter().map(|request| request.text().to_string()).collect();
        assert!(sent.iter().any(|text| text.contains(expected) && text.contains("[key hidden]")), "{expected}");
        assert!(sent.iter().all(|text| !text.contains(TOKEN)), "{expected}");
    }
}
