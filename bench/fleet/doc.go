// Package fleet measures a centre that serves many nodes. docs/performance.md has the method and the figures.
package fleet
