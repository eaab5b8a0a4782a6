//! Stops a build for another system with one line, in place of hundreds of errors about missing system calls.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        println!(
            "cargo::error=Offshoot builds only for Linux. On macOS and Windows, run it in its container: see docs/install.md"
        );
    }
}
