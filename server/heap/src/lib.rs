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

/// Returns free pages to the system. By itself glibc returns only those at the end of a heap, so
/// one live allocation would keep the memory of a whole retired cache.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            /// It takes no pointer and locks each heap itself, so any call is sound.
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
