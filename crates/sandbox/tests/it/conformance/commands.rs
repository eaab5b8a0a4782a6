//! Running commands.

use std::time::Duration;

use offshoot_sandbox::{Backend, Exit};

use super::{Fixture, PATIENCE, changed_paths, fresh, refork, run};

pub fn each_has_a_fresh_shell_at_the_root_and_no_input(fixture: Fixture) {
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    run(sandbox, "cd /; export LEFT=over");
    // Cargo sets the second variable for tests, and it is not on the allow-list.
    assert_eq!(run(sandbox, "cat; echo $PWD$LEFT$CARGO_PKG_NAME"), fixture.repo.path().to_str().unwrap());
    let output = sandbox.run(r"printf 'out\377'; printf err >&2; exit 7", PATIENCE).unwrap();
    assert_eq!((output.text.as_slice(), output.exit), (b"out\xfferr".as_slice(), Exit::Code(7)));
    let flood = sandbox.run_bounded("echo first; seq 200000; echo last", PATIENCE, 1000).unwrap().text;
    assert!(flood.len() <= 1000 && flood.starts_with(b"first\n") && flood.ends_with(b"last\n"));
}

pub fn a_timeout_keeps_the_output_and_kills_the_whole_tree(fixture: Fixture) {
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    let stubborn = "trap '' TERM; setsid sleep 600 & echo $! >pid.log; echo started; sleep 600";
    let output = sandbox.run(stubborn, Duration::from_secs(3)).unwrap();
    assert_eq!((output.text.as_slice(), output.exit), (b"started\n".as_slice(), Exit::TimedOut));
    run(sandbox, "test -s pid.log && ! kill -0 $(cat pid.log)");
}

pub fn background_processes_last_for_the_attempt_and_start_again_in_a_fork(fixture: Fixture) {
    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    run(&mut sandbox, "echo started >>top; sleep 600 & echo $! >pid.log");
    run(&mut sandbox, "kill -0 $(cat pid.log)");
    let mut fork = refork(&workspace, sandbox);
    assert_eq!(run(&mut fork, "kill -0 $(cat pid.log) && cat top"), "top\nstarted");
    assert_eq!(changed_paths(&mut fork), ["top"]);
}

pub fn there_is_no_network_and_no_way_to_the_host(fixture: Fixture) {
    std::fs::write(fixture.repo.beside("neighbour"), "private").unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    run(sandbox, &format!("! echo >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port()));
    run(sandbox, "test ! -e ../neighbour && test ! -e ../state/run");
}

#[test]
fn an_offline_sandbox_has_an_interface_besides_loopback_and_no_route() {
    let fixture = Fixture::new(Backend::Overlay);
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    let has_bridges = std::path::Path::new("/sys/module/bridge").exists();
    assert!(run(sandbox, "cat /proc/net/dev").contains("eth0:") || !has_bridges);
    assert_eq!(run(sandbox, "tail -n +2 /proc/net/route"), "");
}

#[test]
fn python_runs_the_new_code_after_shell_edits_of_the_same_size_within_a_second() {
    for backend in [Backend::Overlay, Backend::None] {
        let fixture = Fixture::new(backend);
        let workspace = fixture.open();
        let mut sandbox = fresh(&workspace);
        // However slow the machine is, this second has not passed.
        let edit = |x: u8| format!("echo x = {x} >m.py; touch -d 2037-01-01 m.py");
        let import = "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import m, settled; print(m.x)'";
        run(&mut sandbox, "touch -d 2001-01-01 settled.py");
        for x in 0..4 {
            assert_eq!(run(&mut sandbox, &format!("{}; {import}", edit(x))), x.to_string());
            match x {
                0 => sandbox = refork(&workspace, sandbox),
                1 => drop(sandbox.changes().unwrap()),
                _ => {}
            }
        }
        assert_eq!(run(&mut sandbox, "ls __pycache__ | cut -d. -f1"), "settled");
        assert_eq!(changed_paths(&mut sandbox), ["m.py", "settled.py"]);
    }
}

#[test]
fn a_fork_has_the_same_bytecode_when_a_later_command_compiled_a_fresh_source() {
    let fixture = Fixture::new(Backend::Overlay);
    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    run(&mut sandbox, "echo x = 1 >m.py; touch -d 2037-01-01 m.py");
    run(&mut sandbox, "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import m'");
    let left = run(&mut sandbox, "ls __pycache__");
    assert_eq!(run(&mut refork(&workspace, sandbox), "ls __pycache__"), left);
}

pub fn another_thread_can_end_one_sandbox_or_all(fixture: Fixture) {
    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    let interrupter = sandbox.interrupter().unwrap();
    let thread = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(50));
        interrupter.interrupt();
    });
    assert!(sandbox.run("sleep 600", super::PATIENCE).is_err() && sandbox.run("true", super::PATIENCE).is_err());
    drop((thread.join(), sandbox));
    let mut sandbox = fresh(&workspace);
    run(&mut sandbox, "true");
    workspace.interrupt();
    assert!(sandbox.run("sleep 600", super::PATIENCE).is_err());
}
