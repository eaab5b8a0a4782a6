//! The repository's files, and the difference from the base.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use offshoot_sandbox::{Backend, Blob, Workspace};

use super::{Fixture, changed_paths, fresh, run};

pub fn changes_are_exact_whatever_is_done_to_git(fixture: Fixture) {
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    assert_eq!(run(sandbox, "git status --short; git log --format=%s"), "Change files");
    run(
        sandbox,
        r"printf 'a\r\n\377' >'new file'; chmod +x top; rm -r 0/1; ln -s top link; echo x >run.log; touch 1/1",
    );
    run(sandbox, "git add -A && git commit -qm hidden && rm -rf .git");
    let changes = sandbox.changes().unwrap().files;
    let after: Vec<_> = changes.iter().map(|it| (it.path.as_str(), it.after.clone())).collect();
    let blob = |bytes: &[u8], mode| Some(Blob { bytes: bytes.to_vec(), mode });
    let expected = [
        ("0/1/2", None),
        ("link", blob(b"top", Blob::LINK)),
        ("new file", blob(b"a\r\n\xff", Blob::FILE)),
        ("top", blob(b"top\n", Blob::EXECUTABLE)),
    ];
    assert_eq!(after, expected);
    // The size and the time are as before.
    run(sandbox, "touch -r 0/0 time.log; echo ZERO >0/0; touch -r time.log 0/0; chmod -x top; rm link 'new file'");
    assert_eq!(changed_paths(sandbox), ["0/0", "0/1/2"]);
}

pub fn tools_and_commands_see_the_same_files(fixture: Fixture) {
    let workspace = fixture.open();
    let sandbox = &mut fresh(&workspace);
    sandbox.write(Path::new("deep/er/file"), b"by a tool").unwrap().unwrap();
    assert_eq!(run(sandbox, "cat deep/er/file; echo by a command >top; mkfifo pipe"), "by a tool");
    assert_eq!(sandbox.read(&workspace.root().join("top")).unwrap().unwrap(), b"by a command\n");
    assert_eq!(sandbox.read(Path::new("missing")).unwrap().unwrap_err().kind(), ErrorKind::NotFound);
    assert!(sandbox.read(Path::new("pipe")).unwrap().is_err());
    assert_eq!(changed_paths(sandbox), ["deep/er/file", "top"]);
}

pub fn the_base_is_pinned_and_the_checkout_is_left_as_it_was(fixture: Fixture) {
    let repo = &fixture.repo;
    repo.write("top", "uncommitted").write("kept.log", "ignored");
    let workspace = fixture.open();
    repo.write("top", "written later").write("later", "");
    let describe = || (repo.git(&["status", "--short", "--ignored"]), repo.git(&["log", "--all", "--patch"]));
    let before = describe();
    let mut sandbox = fresh(&workspace);
    assert_eq!(run(&mut sandbox, "cat top kept.log; test ! -e later"), "uncommittedignored");
    assert_eq!(changed_paths(&mut sandbox), [""; 0]);
    run(&mut sandbox, "echo x >top; git commit -qam mine; git gc -q --prune=now; rm -r 0 kept.log; mkdir later");
    drop(sandbox);
    assert_eq!((describe(), repo.read("top")), (before, "written later".into()));
}

#[test]
fn a_later_run_shares_what_is_unchanged_and_whole_and_copies_the_rest() {
    let fixture = Fixture::new(Backend::Overlay);
    let (repo, home) = (&fixture.repo, fixture.repo.beside("state"));
    let pin = |run: &str| {
        // A file that was written in this tick of the clock is never taken for unchanged.
        std::thread::sleep(Duration::from_millis(30));
        Workspace::open(repo.path(), &home, &home.join(run), &fixture.options).unwrap().base_dir().to_owned()
    };
    let read = |tree: &Path| ["0/0", "0/1/2", "0/new", "1/1", "top"].map(|name| fs::read(tree.join(name)).ok());
    let inode = |tree: &Path| tree.join("top").metadata().unwrap().ino();
    let (first, before) = (pin("first"), read(repo.path()));
    assert_eq!(pin("unchanged"), first);

    repo.write("0/0", "ZERO\n").write("0/new", "new\n");
    fs::remove_file(repo.path().join("0/1/2")).unwrap();
    let edited = pin("edited");
    assert_eq!((read(&first), read(&edited), inode(&edited)), (before, read(repo.path()), inode(&first)));

    fs::write(edited.join("1/1"), "").unwrap();
    let repaired = pin("short file");
    assert_eq!((read(&repaired), inode(&repaired)), (read(repo.path()), inode(&first)));

    let manifest = fs::File::options().write(true).open(repaired.with_file_name("manifest")).unwrap();
    manifest.set_len(manifest.metadata().unwrap().len() / 2).unwrap();
    let last = pin("short manifest");
    assert!(last != repaired && read(&last) == read(repo.path()));
}
