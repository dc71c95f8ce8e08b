//! Names the build by a digest of its sources: the core, the shells, the manifests and the lock file.
//! The large TA has more sources, and so another name.

use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn sources(path: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    fs::read_dir(path)?.try_for_each(|entry| sources(&entry?.path(), found))
}

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    let mut roots = vec!["src", "Cargo.toml", "../simulated", "../optee", "../../Cargo.toml", "../../Cargo.lock"];
    if cfg!(feature = "lua") {
        roots.extend([
            "../lua/build.rs",
            "../lua/c",
            "../lua/src",
            "../lua/Cargo.toml",
            "../simulated-lua",
            "../optee-lua",
        ]);
    }
    for root in roots {
        println!("cargo::rerun-if-changed={root}");
        sources(Path::new(root), &mut files)?;
    }
    files.sort();
    let mut build = Sha256::new();
    for file in files {
        build.update(Sha256::digest(file.as_os_str().as_encoded_bytes()));
        build.update(Sha256::digest(fs::read(&file)?));
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("build"), build.finalize())
}
