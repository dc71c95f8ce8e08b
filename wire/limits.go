package wire

// Limits that both sides of a boundary enforce. ta/core/src/limits.rs holds the TA's copy.
const (
	MaxPlanBytes   = 256 << 10
	MaxNameBytes   = 512
	MaxSources     = 16
	MaxStages      = 64
	MaxStageOps    = 1024
	MaxProgramOps  = 2048
	MaxColumns     = 128
	MaxTextBytes   = 16 << 10 // all string constants of a plan together
	MaxStringBytes = 16 << 10 // one value
	MaxRowBytes    = 32 << 10 // see Sink.MaxRowBytes
	MaxSenders     = 256      // of one instance
	MaxReaders     = 32
	MaxOutlets     = 32 // of one instance
	MaxWindowPanes = 4096
	MaxShifts      = 1024 // each by at most two days
	MaxInstances   = 64   // of one node

	MaxFrameBytes = 256 << 10
	MaxFrameRows  = 1<<16 - 1

	// MaxScanInputs bounds the arrays that one scan reads. A lane that is short of memory takes fewer.
	MaxScanInputs = 256
	// MaxOffers bounds the chunks that one call offers to a scan.
	MaxOffers = 64
	// PackedChunkBytes bounds the rows in a packed chunk, unless it has only one. A scan holds one chunk of each input.
	PackedChunkBytes = 16 << 10

	// MaxResultBytes bounds the sealed parts of an instance that wait for their verdicts, and so one result.
	MaxResultBytes = 512 << 20

	// MaxBundleBytes keeps a bundle under NATS's default payload limit of 1 MiB.
	MaxBundleBytes = 768 << 10
)

// Times and durations are microseconds. The bounds leave room to add any two without overflow.
const (
	MinTime     int64 = -62135596800_000000 // 0001-01-01
	MaxTime     int64 = 253402300799_999999 // 9999-12-31
	MaxDuration int64 = 3660 * 86400_000000

	// Dawn is the watermark of a sender that has sent no row, and Dusk that of one that has ended.
	Dawn int64 = -1 << 62
	Dusk int64 = 1 << 62
)
