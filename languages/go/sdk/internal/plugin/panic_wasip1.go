package plugin

import (
	"fmt"
	"os"
	"runtime/debug"

	"trimtab.dev/sdk/internal/abi"
)

//go:wasmimport trimtab:plugin/log@1.0.0 write
func log(line string)

// ExitOnPanic is deferred by each export. It logs a panic's cause after the stack, because the
// host puts the last line of the log into the fault. It exits, since a returned error would pass
// for one that the author meant.
func ExitOnPanic() {
	if cause := recover(); cause != nil {
		debug.PrintStack()
		log(abi.ValidText(fmt.Sprint("panic: ", cause)))
		os.Exit(2)
	}
}
