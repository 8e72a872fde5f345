package placement

import (
	"fmt"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/plugin"
)

// placements lists the cases in the contract's order.
var placements = []Placement{Copy, Suspend, Stash, Skip}

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:placement/decision@1.0.0#decide
func decide(address uint32) uint32 {
	request := readRequest(abi.NewReader(address))
	return exported.Answer(request, request.Context.Settings, writeAnswer)
}

func readRequest(r *abi.Reader) Request {
	return Request{
		Context: plugin.ReadContext(r),
		Standby: plugin.ReadMeta(r),
		Object:  readObject(r),
	}
}

func readObject(r *abi.Reader) Object {
	r.Align(8)
	defer r.Align(8)
	return Object{
		Group:    r.Text(),
		Kind:     r.Text(),
		Meta:     plugin.ReadMeta(r),
		Owner:    r.OptionalText(),
		Manifest: plugin.ReadJSON(r),
	}
}

func writeAnswer(w *abi.Writer, answer Answer) {
	abi.WriteCase(w, "Placement", answer.Placement, placements)
	if answer.Placement != Suspend && len(answer.Overrides) > 0 {
		w.Fail(fmt.Errorf("the answer has Overrides, but its Placement is %q", answer.Placement))
	}
	// Every case has room for the list, although only one uses it.
	abi.WriteList(w, answer.Overrides, writeOverride)
	plugin.WriteExplanation(w, answer.Why)
}

func writeOverride(w *abi.Writer, override Override) {
	w.Text(override.Path)
	w.Text(string(override.Value))
}
