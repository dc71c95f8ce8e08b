package plan

import (
	"regexp"

	quantity "k8s.io/apimachinery/pkg/api/resource"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

// sizePattern is the CRD's. It has no exponent, which could take the parser for ever.
var sizePattern = regexp.MustCompile(`^[0-9]{1,9}(\.[0-9]{1,3})?([KMG]i|[kMG])$`)

// secureBytes reads a spec.secureMemory, and gives 0 for none.
func secureBytes(size v1alpha1.Size) (int, error) {
	const at path = "spec.secureMemory"
	if size == "" {
		return 0, nil
	}
	if !sizePattern.MatchString(string(size)) {
		return 0, at.errorf("%s is not a size; write a number and a unit, such as 4Mi or 1536Ki", quote(string(size)))
	}
	parsed, err := quantity.ParseQuantity(string(size))
	if err != nil || parsed.CmpInt64(wire.MinLaneBytes) < 0 || parsed.CmpInt64(maxSecureBytes) > 0 {
		return 0, at.errorf("must be from 768Ki to 64Gi, and is %s", size)
	}
	return int(parsed.Value()), nil
}
