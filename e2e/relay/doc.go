// Package relay tests a relay from end to end, against Debian's Mosquitto. `make e2e-relay` adds -full.
package relay
