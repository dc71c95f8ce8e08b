//! Keeps out two parts of libutee that the TA never uses. The linker takes each of its files whole, or not at all.

// SAFETY: this is the declaration in libutee's utee_syscalls.h.
unsafe extern "C" {
    fn _utee_cryp_random_number_generate(into: *mut u8, size: usize) -> u32;
}

/// Does what `TEE_GenerateRandom` does, which shares a file with all of GlobalPlatform's ciphers.
pub fn random(into: &mut [u8]) {
    // SAFETY: the system call writes only to the range that it is given.
    let result = unsafe { _utee_cryp_random_number_generate(into.as_mut_ptr(), into.len()) };
    assert!(result == 0);
}

/// The linker puts this in place of the start of `TEE_BigInt*`, which would bring in Mbed TLS.
// SAFETY: nothing else has this name, and the function that it replaces also takes and returns nothing.
#[unsafe(no_mangle)]
extern "C" fn __wrap__TEE_MathAPI_Init() {}

/// Debian's allocator holds a test of itself, whose `rand` would bring the ciphers back.
// SAFETY: nothing else has this name, and it has the type of C's `rand`.
#[unsafe(no_mangle)]
extern "C" fn __wrap_rand() -> i32 {
    let mut bytes = [0; 4];
    random(&mut bytes);
    i32::from_le_bytes(bytes) & i32::MAX
}
