use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use offshoot_local_model::{Error, Library, LocalModel, Prepared, Progress, Source};
use offshoot_testkit::{HttpReply, HttpRequest, Server};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::tempdir;

use crate::toy::{self, HELLO};

const NAME: &str = "owner/toy";

/// Answers as the hub does, with the body in two parts.
fn serve(folder: &Path, request: &HttpRequest) -> HttpReply {
    let file = request.path.strip_prefix("/owner/toy/resolve/main/").and_then(|name| fs::read(folder.join(name)).ok());
    let Some(bytes) = file else { return HttpReply::new(404) };
    let from = range_start(request);
    let (first, second) = bytes[from..].split_at((bytes.len() - from) / 2);
    let reply = HttpReply::new(if from > 0 { 206 } else { 200 });
    reply.header("etag", &blake3::hash(&bytes).to_hex()).body(first).body(second)
}

fn range_start(request: &HttpRequest) -> usize {
    request.header("range").map_or(0, |range| range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap())
}

fn hub(folder: &Path) -> Server {
    let folder = folder.to_owned();
    Server::start(move |request| serve(&folder, request))
}

fn prepare(library: &Library, name: impl AsRef<Path>) -> Result<Prepared, Error> {
    library.prepare(&name.as_ref().to_str().unwrap().parse()?, &|_| {})
}

fn reply(library: &Library, name: impl AsRef<Path>) -> String {
    toy::load(library, name).complete(&HELLO).unwrap().text
}

#[test]
fn a_model_is_fetched_once_with_the_token_and_only_its_quantised_copy_is_kept() {
    let (folder, cache) = (toy::folder(32), tempdir().unwrap());
    let server = hub(folder.path());
    let mut library = toy::library(cache.path(), &format!("{}/", server.url()));
    library.hub.token = Some("made-up".into());
    let events = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| library.prepare(&NAME.parse().unwrap(), &|event| events.lock().push(event)).unwrap());
        }
    });
    assert_eq!(reply(&library, NAME), reply(&library, folder.path()));
    assert_eq!(server.request_count(), 3);
    assert!(server.requests().iter().all(|request| request.header("authorization") == Some("Bearer made-up")));
    let size = fs::metadata(folder.path().join("model.safetensors")).unwrap().len();
    assert!(events.lock().contains(&Progress::Downloading { done: size, total: size }));
    assert!(!cache.path().join("hub/owner/toy/model.safetensors").exists());
}

/// Cuts the first download of the weights in half and refuses the second, as if the process had been killed.
fn interrupted_download(change_weights: bool) -> usize {
    let (folder, cache) = (toy::folder(32), tempdir().unwrap());
    let (path, tries) = (folder.path().to_owned(), Arc::new(AtomicUsize::new(0)));
    let server = Server::start(move |request| {
        match request.path.ends_with(".safetensors").then(|| tries.fetch_add(1, SeqCst)) {
            Some(0) => serve(&path, request).truncate(1).hang_up(),
            Some(1) => HttpReply::new(403),
            _ => serve(&path, request),
        }
    });
    let library = toy::library(cache.path(), &server.url());
    assert!(matches!(prepare(&library, NAME), Err(Error::Hub(offshoot_local_model::HubError::Refused(_, 403)))));
    if change_weights {
        let negated: HashMap<_, _> = toy::weights(32).into_iter().map(|(name, t)| (name, t.neg().unwrap())).collect();
        candle_core::safetensors::save(&negated, folder.path().join("model.safetensors")).unwrap();
    }
    assert_eq!(reply(&library, NAME), reply(&library, folder.path()));
    range_start(server.requests().last().unwrap())
}

#[test]
fn a_download_resumes_unless_the_file_has_changed() {
    assert!(interrupted_download(false) > 10_000);
    assert_eq!(interrupted_download(true), 0);
}

#[test]
fn sharded_weights_are_joined_and_their_index_cannot_lead_out() {
    let (folder, cache) = (toy::folder(32), tempdir().unwrap());
    let server = hub(folder.path());
    let library = toy::library(cache.path(), &server.url());
    let expected = reply(&library, folder.path());
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    let (norms, rest): (HashMap<_, _>, _) = toy::weights(32).into_iter().partition(|(name, _)| name.contains("norm"));
    candle_core::safetensors::save(&norms, folder.path().join("a.safetensors")).unwrap();
    candle_core::safetensors::save(&rest, folder.path().join("b.safetensors")).unwrap();
    let index = |second: &str| {
        let index = json!({"weight_map": {"x": "a.safetensors", "y": second}});
        fs::write(folder.path().join("model.safetensors.index.json"), index.to_string()).unwrap();
    };
    index("b.safetensors");
    assert_eq!(reply(&library, NAME), expected);
    index("../b.safetensors");
    assert!(matches!(prepare(&library, folder.path()), Err(Error::Unsupported { .. })));
}

#[test]
fn another_architecture_is_refused_before_its_weights_are_fetched() {
    let (folder, cache) = (toy::folder(32), tempdir().unwrap());
    let config = folder.path().join("config.json");
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("llama", "mamba")).unwrap();
    let server = hub(folder.path());
    let error = prepare(&toy::library(cache.path(), &server.url()), NAME).unwrap_err();
    assert!(error.to_string().contains("mamba") && error.is_misconfiguration(), "{error}");
    assert_eq!(server.request_count(), 2);
}

#[test]
fn bad_names_and_damaged_files_are_named() {
    for name in ["bare", "a/b/c", "a/../b", "a/b?c", "/no/such/folder"] {
        assert!(name.parse::<Source>().unwrap_err().to_string().contains(name));
    }
    let (folder, cache) = (toy::folder(32), tempdir().unwrap());
    let server = hub(folder.path());
    let library = toy::library(cache.path(), &server.url());
    let prepared = prepare(&library, NAME).unwrap();
    let halve = |path: &Path| {
        let bytes = fs::read(path).unwrap();
        fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
    };
    halve(&cache.path().join("hub/owner/toy/weights-1.gguf"));
    assert!(matches!(LocalModel::load(prepared), Err(Error::Damaged { .. })));
    halve(&folder.path().join("model.safetensors"));
    assert!(matches!(prepare(&library, folder.path()), Err(Error::Damaged { .. })));
}
