package plugin

import "trimtab.dev/sdk/internal/abi"

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:plugin/about@1.0.0#describe
func describe() uint32 {
	defer ExitOnPanic()
	about := mustBeExported()
	var w abi.Writer
	w.Text(about.Info.Name)
	w.Text(about.Info.Version)
	w.Text(about.Info.Summary)
	w.OptionalText(about.Schema())
	return w.Store()
}

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:plugin/about@1.0.0#check-settings
func checkSettings(address, size uint32) uint32 {
	defer ExitOnPanic()
	return abi.Result(4, func(*abi.Writer) error {
		return mustBeExported().CheckSettings([]byte(abi.StringAt(address, size)))
	})
}

func mustBeExported() *About {
	if Exported == nil {
		panic("the plugin must call Export from init, because main never runs")
	}
	return Exported
}
