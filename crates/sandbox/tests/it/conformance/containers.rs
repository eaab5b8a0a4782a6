//! What images bring that the other backends never meet.

use std::process::Command;

use offshoot_sandbox::{Backend, Checkpoint};

use super::{Fixture, changed_paths, fresh, refork, run};

fn in_image(name: &str) -> Fixture {
    let mut fixture = Fixture::new(Backend::Docker);
    fixture.options.image = Some(format!("offshoot-test/{name}"));
    fixture
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_a_toolchain_on_the_images_path_survives_a_profile_that_resets_it() {
    let fixture = in_image("env-path");
    assert_eq!(run(&mut fresh(&fixture.open()), "which-toolchain"), "from-env-path");
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_image_needs_only_a_shell_and_keeps_its_user() {
    for (image, user) in [("shell", "root"), ("user", "app")] {
        let fixture = in_image(image);
        let workspace = fixture.open();
        let mut sandbox = fresh(&workspace);
        run(&mut sandbox, "mkdir made && whoami >made/user");
        let mut fork = refork(&workspace, sandbox);
        assert_eq!(run(&mut fork, "echo more | tee -a top >>made/user; head -1 made/user"), user);
        assert_eq!(changed_paths(&mut fork), ["made/user", "top"]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_changes_to_the_system_are_forked_even_in_files_that_the_engine_mounts() {
    let fixture = in_image("env-path");
    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    run(&mut sandbox, "echo '127.0.0.1 database' >>/etc/hosts; rm -r /opt/toolchain; mv /etc/profile /etc/moved");
    let check = "grep database /etc/hosts && test ! -e /opt/toolchain -a ! -e /etc/profile -a -s /etc/moved";
    run(&mut refork(&workspace, sandbox), check);
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_exposed_paths_are_read_only_and_cannot_uncover_what_is_hidden() {
    let mut fixture = in_image("shell");
    let data = fixture.repo.beside("data, \"quoted\"");
    std::fs::create_dir(&data).unwrap();
    std::fs::write(data.join("file"), "shown").unwrap();
    fixture.options.expose = vec![data.clone()];
    assert_eq!(run(&mut fresh(&fixture.open()), "cd ../data*; cat file; ! touch new 2>/dev/null"), "shown");
    fixture.options.hidden = vec![data.join("file")];
    assert!(fixture.try_open().err().unwrap().to_string().contains("narrower path"));
}

#[test]
#[ignore = "needs Docker"]
fn needs_docker_an_image_that_the_machine_cannot_emulate_is_refused() {
    let fixture = in_image("foreign");
    let import =
        r"mkdir bin; printf '\177ELF' >bin/sh; chmod +x bin/sh; tar c bin | docker import - offshoot-test/foreign";
    let imported = Command::new("sh").args(["-ec", import]).current_dir(fixture.repo.beside("")).output().unwrap();
    assert!(imported.status.success(), "{imported:?}");
    let error = fixture.open().fork(&Checkpoint::default()).err().unwrap();
    assert!(error.to_string().contains("install an emulator"), "{error}");
}
