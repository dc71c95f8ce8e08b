package wire

import "strconv"

// SizeText writes an amount of memory as a pipeline or a flag would, rounded up to a KiB.
func SizeText(bytes int) string {
	if bytes%(1<<20) == 0 {
		return strconv.Itoa(bytes>>20) + "Mi"
	}
	return strconv.Itoa((bytes+1023)>>10) + "Ki"
}
