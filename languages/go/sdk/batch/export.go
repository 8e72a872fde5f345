package batch

import (
	"trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/plugin"
)

//lint:ignore U1000 Only the build for WebAssembly reads it.
var exported plugin.Decide[Request, Answer]

// Export makes decide the plugin. Call it once, from init. The policy's settings are read over the
// defaults, as the package [sdk] describes.
func Export[S any](info sdk.Info, defaults S, decide func(Request, S) (Answer, error)) {
	exported = plugin.Export(info, defaults, decide)
}
