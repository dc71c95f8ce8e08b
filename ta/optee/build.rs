//! Writes either TA's header and linker script. `scripts/ta/common.sh` has the flags that the build needs.

use optee_utee_build::{Builder, Error, TaConfig};
use tidelock_core::limits::HEAP_BYTES;

/// The deepest entry, an ingest, takes about 14 KiB.
const STACK_BYTES: u32 = 64 << 10;
/// What the large TA adds to the stack for the interpreter, and to the heap for its scripts and their failures.
const LUA_STACK_BYTES: u32 = 96 << 10;
const LUA_HEAP_BYTES: u32 = 192 << 10;

fn main() -> Result<(), Error> {
    // Of two linker scripts that name a section, the first wins. See src/lean.rs for the wraps.
    println!("cargo::rustc-link-arg=-T{}/../optee/lean.ld", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Wl,--no-eh-frame-hdr,--wrap=_TEE_MathAPI_Init,--wrap=rand");

    // With no flags, each session gets an instance of its own, which takes one call at a time.
    // The device secret follows the UUID: a new one means approving every node again.
    let uuid = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/uuid.txt"));
    let lua = u32::from(env!("CARGO_PKG_NAME") == "tidelock-optee-lua");
    let config = TaConfig::new_default_with_cargo_env(uuid.trim())?
        .ta_data_size(HEAP_BYTES as u32 + lua * LUA_HEAP_BYTES)
        .ta_stack_size(STACK_BYTES + lua * LUA_STACK_BYTES);
    Builder::new(config).build()
}
