// Package stages measures the delayed-flights job of SecureStreams. It needs ../shared. See docs/lua.md.
package stages
