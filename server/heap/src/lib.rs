//! What informerd knows of its allocator: what an allocation costs, and how to give memory back.

/// The memory that an allocation of `bytes` takes in glibc's allocator, with its header.
pub const fn allocation(bytes: usize) -> usize {
    match bytes {
        0 => 0,
        1..=24 => 32,
        _ => (bytes + 8).next_multiple_of(16),
    }
}

/// The memory that an `Arc` of `bytes` takes, with its two counts.
pub const fn shared_allocation(bytes: usize) -> usize {
    allocation(2 * size_of::<usize>() + bytes)
}

/// The memory of a hash table with room for `capacity` entries. An eighth of it stays empty, and
/// each slot has a control byte.
pub const fn table_bytes<Entry>(capacity: usize) -> usize {
    capacity * (size_of::<Entry>() + 1) * 8 / 7
}

/// Makes all threads allocate from one heap. With a heap for each, the room that an old version
/// frees in one is of no use to a new version in another: 20,000 pods in use then take 2 MiB more.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::mallopt(glibc::M_ARENA_MAX, 1);
}

/// Returns free pages to the system. By itself glibc returns only those at the end of a heap, so
/// one live allocation would keep the memory of a whole retired cache.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::malloc_trim(0);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::c_int;

    pub const M_ARENA_MAX: c_int = -8;

    // Neither takes a pointer, and each locks the heap itself, so any call is sound.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(pad: usize) -> c_int;
    }
}
