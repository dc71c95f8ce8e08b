// Package client is the Go SDK: a Sender seals rows for an attested TA, and Read opens results and
// checks their verdicts. It runs on trusted machines, and trusts only the fleet key.
package client
