//go:build optee

package optee

import (
	"errors"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

func TestEachTASaysWhichItIsAndHasAKeyThatIsKnownToBePublic(t *testing.T) {
	for flavour, evidence := range map[wire.Flavour]*wire.Evidence{wire.Core: attest(t, wire.Nonce{}), wire.Lua: attestLua(t)} {
		if evidence.Flavour != flavour || evidence.Backend != wire.OPTEE || !wire.PubliclyKnown(evidence.Device.Fingerprint()) {
			t.Errorf("the %v TA says that it is %v under %s, with the key %s", flavour, evidence.Flavour, evidence.Backend, evidence.Device.Fingerprint())
		}
	}
}

func TestAllThatTheAgentWouldAdmitOfBothTAsFits(t *testing.T) {
	const shared = tee.OPTEEBytes - tee.AttesterBytes - tee.LuaBytes
	plans := [...][]byte{wire.Core: must(aggregation{}.plan().Sign(fleet))(t), wire.Lua: must(luaPlan("return nil").Sign(fleet))(t)}
	small, large := wire.Core, wire.Lua
	for _, lanes := range [][]wire.Flavour{{small, large}, {large, small, large, small, small}} {
		var opened []*tee.Lane
		var errs []error
		for _, flavour := range lanes {
			lane, err := tee.Open(device.As(flavour), fleet.Public(), plans[flavour], shared/len(lanes)-tee.LaneOverhead(flavour))
			if errs = append(errs, err); err == nil {
				opened = append(opened, lane)
			}
		}
		for _, flavour := range wire.Flavours {
			_, err := tee.Attest(device.As(flavour), fleet.Public(), node, wire.Nonce{}, []string{uid})
			errs = append(errs, err)
		}
		for _, lane := range opened {
			errs = append(errs, lane.Close())
		}
		if err := errors.Join(errs...); err != nil {
			t.Errorf("with the lanes %v: %v", lanes, err)
		}
	}
}
