// Package version says which usher this is.
package version

import "runtime/debug"

// release is set by the linker in builds made with make.
var release string

// String is the version that make stamped, else the one that the Go tool recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
