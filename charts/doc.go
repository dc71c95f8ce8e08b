// Package charts has no code. Its tests run Helm on the chart beside it, and install it on a real API server.
package charts
