package draft

import (
	"testing"

	"tidelock.dev/tidelock/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }
