use std::{env, path::Path, process::Command};

fn main() {
    let out = Path::new(&env::var_os("OUT_DIR").unwrap()).join("shaders");
    let profile = format!("--profile={}?", env::var("PROFILE").unwrap());
    // The project has its own directory, because Cargo scans a directory recursively.
    let build = Command::new("gpubuild")
        .args(["build", "shaders", "--list-inputs", &profile, "--out"])
        .arg(out)
        .output()
        .expect("gpubuild should be on the PATH");
    let stderr = String::from_utf8_lossy(&build.stderr);
    assert!(build.status.success(), "the shaders did not build:\n{stderr}");
    for line in stderr.lines() {
        println!("cargo:warning={line}");
    }

    let package = env::current_dir().unwrap();
    for line in String::from_utf8_lossy(&build.stdout).lines() {
        let Some(path) = line.strip_prefix("input ").map(Path::new) else { continue };
        // For the same reason, omit directories such as Python's, and any that contains `target`.
        if path.is_file() || (path.starts_with(&package) && path != package) {
            println!("cargo:rerun-if-changed={}", path.display());
        }
    }
}
