//! Compiles c/sandbox.c, which includes Lua's own sources as the crate `lua-src` has them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `lua-src` would build Lua on a C library, and does not say where its sources are. Cargo does.
fn lua_sources() -> PathBuf {
    let variable = |name| env::var(name).expect("cargo sets it");
    let arguments = ["metadata", "--format-version=1", "--locked", "--filter-platform", &variable("HOST")];
    let said = Command::new(variable("CARGO")).args(arguments).output().expect("cargo runs");
    assert!(said.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&said.stderr));
    let metadata = String::from_utf8_lossy(&said.stdout);
    let manifests = metadata.split(r#""manifest_path":""#).filter_map(|rest| rest.split('"').next());
    let mut folders = manifests.map(|manifest| Path::new(manifest).with_file_name("lua-5.4.9"));
    folders.find(|folder| folder.is_dir()).expect("lua-src has Lua 5.4.9")
}

fn main() {
    println!("cargo::rerun-if-changed=c");
    let mut build = cc::Build::new();
    if cfg!(feature = "audited") {
        build.define("AUDITED", None);
    }
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "aarch64") {
        build.flag("-mno-outline-atomics"); // which would ask the C library what the processor has
    }
    // Optimising is what drops the parts of Lua that need files and clocks. A fused multiply-add would round
    // differently on ARM.
    build.file("c/sandbox.c").include(lua_sources()).opt_level(2).debug(false).warnings(false);
    build.flags(["-std=gnu11", "-ffp-contract=off", "-fno-stack-protector", "-U_FORTIFY_SOURCE"]).compile("sandbox");
}
