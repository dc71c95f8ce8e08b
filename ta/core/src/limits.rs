//! Every size that the TA accepts. `wire/limits.go` holds the other side's copy.

/// The general heap that a shell must provide. It holds the plan and the tables, all made at open.
pub const HEAP_BYTES: usize = 256 << 10;
/// A lane's whole budget, heap included. The least leaves room for the widest row and its index.
pub const LANE_BYTES: core::ops::RangeInclusive<usize> = 768 << 10..=1 << 30;

pub(crate) const NAME_BYTES: usize = 512;
pub(crate) const SOURCES: usize = 16;
pub(crate) const STAGES: usize = 64;
pub(crate) const STAGE_OPS: usize = 1024;
pub(crate) const PROGRAM_OPS: usize = 2048;
pub(crate) const COLUMNS: usize = 128;
pub(crate) const TEXT_BYTES: usize = 16 << 10;
pub(crate) const ROW_WORDS: usize = (32 << 10) / 8;
pub(crate) const SENDERS: usize = 256;
pub(crate) const READERS: usize = 32;
pub(crate) const OUTLETS: usize = 32;
pub(crate) const INSTANCES: usize = 64;
pub(crate) const SHIFTS: usize = 1024;
pub(crate) const FRAME_ROWS: usize = (1 << 16) - 1;
/// The private buffer that takes a frame, a plan or a chunk.
pub(crate) const BUFFER_BYTES: usize = 256 << 10;
/// The rows in one chunk of a sealed array, or one part of a result.
pub(crate) const CHUNK_BYTES: usize = 120 << 10;
/// The rows in one chunk of a packed array, unless it has only one. A scan holds a chunk of each input.
pub(crate) const PACKED_WORDS: usize = (16 << 10) / 8;
/// The arrays that one scan reads, and how many it reads if the plan has left little heap.
pub(crate) const INPUTS: usize = 256;
pub(crate) const FEWER_INPUTS: usize = 64;
/// The largest limit, and the widest row, for which a sink keeps tallies.
pub(crate) const TALLIED_ROWS: usize = 128;
pub(crate) const TALLIED_WORDS: usize = 512;
/// The chunks that one call can offer to a scan.
pub(crate) const OFFERS: usize = 64;
/// The longest proof of a grant, which is that in an access list of 65,536.
pub(crate) const PROOF_DIGESTS: usize = 16;
/// A relay's message: its payload, and room for the longest topic.
pub(crate) const MESSAGE_BYTES: usize = CHUNK_BYTES + 1024;
/// Arrays alive in a lane at once.
pub(crate) const ARRAYS: usize = 1024;
/// Rows that go through a stage together, so that its registers stay in cache.
pub(crate) const BATCH_ROWS: usize = 512;

/// Times lie strictly between these, which leaves room to add any two.
pub(crate) const DAWN: i64 = -1 << 62;
pub(crate) const DUSK: i64 = 1 << 62;
pub(crate) const TIME: core::ops::RangeInclusive<i64> = -1 << 59..=1 << 59;
