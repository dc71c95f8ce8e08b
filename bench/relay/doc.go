// Package relay times a relay beside the same Mosquitto used plainly. See docs/relay.md.
package relay
