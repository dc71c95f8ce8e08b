package plan

import (
	"time"

	"tidelock.dev/tidelock/wire"
)

// MaxFileBytes is the largest file that CompileFile and CompileRelayFile read.
const MaxFileBytes = 1 << 20

// The CRD states these bounds too. A file never meets the API server, so they are checked here as well.
const (
	maxSelectorLabels   = 32
	maxSteps            = 64
	maxFields           = wire.MaxColumns - 1 // the time is a column too
	maxNameBytes        = 63
	maxInputNameBytes   = 256
	maxTimeColumns      = 8
	maxTimeFormatBytes  = 128
	maxTextColumns      = 1024
	maxNulls            = 32
	maxDurationBytes    = 32
	maxUnavailableNodes = 100_000
	maxSecureBytes      = 64 << 30
	maxReadBy           = wire.MaxOutlets
	maxWorkers          = wire.MaxOutlets
	maxRelayTopics      = 32
	maxRelayGrants      = 32
	maxGrantTopics      = 256
)

// The compiler's own limits. Those of the TA are in package wire.
const (
	maxNullBytes           = 64
	maxExpressionBytes     = 16 << 10
	maxAllExpressionsBytes = 64 << 10
	maxExpressionDepth     = 100
	// maxCopiedOps stops steps that are read twice from doubling a small pipeline again and again.
	maxCopiedOps = 1 << 19
	// maxUniqueSets bounds what the compiler remembers of a stream's unique columns, which joins multiply.
	maxUniqueSets = 16
	// maxCompiledBytes leaves the other half of a plan to its senders and readers.
	maxCompiledBytes = wire.MaxPlanBytes / 2
	// maxFileValues stops YAML aliases from multiplying a small file.
	maxFileValues = 50_000
	// maxClientValues is that for all of a file's clients together.
	maxClientValues = 10 * maxFileValues
	// maxFilePipelines bounds the time that one file can take.
	maxFilePipelines = 32
	// maxChain is how many pipelines a row may pass through. Each adds the wait for a verdict.
	maxChain = 8
	// minRotateKeysEvery keeps a TA from spending its time on key agreements.
	minRotateKeysEvery = time.Second
)

const (
	defaultFreshness   = "10s"
	defaultMaxDelay    = "0s"
	defaultMaxAhead    = "1m"
	defaultZone        = "UTC"
	defaultStringBytes = 64

	defaultMinReady         = "10s"
	defaultProgressDeadline = "2m"

	defaultRevokeWithin    = "1h"
	defaultRotateKeysEvery = "1h"
	// defaultRelayMemory leaves most of a node's secure memory to pipelines.
	defaultRelayMemory = "2Mi"
)
