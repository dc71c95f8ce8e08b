//go:build !optee

package optee

import (
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

const backend = wire.Simulated

var device = tee.Simulated{}
