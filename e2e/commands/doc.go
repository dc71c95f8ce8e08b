// Package commands tests the verbs of bin/tidelock that need no cluster.
package commands
