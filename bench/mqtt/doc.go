// Package mqtt measures JSON messages through a pipeline's mqtt source, with Mosquitto. See docs/mqtt.md.
package mqtt
