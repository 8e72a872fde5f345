package driver

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/plugin"
)

// These list the cases in the contract's order.
var (
	registrations = []Registration{Absent, Ours, Foreign}
	verdicts      = []Verdict{Run, Skip, Hold, Conflict}
)

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:driver/decision@1.0.0#decide
func decide(address uint32) uint32 {
	request := readRequest(abi.NewReader(address))
	return exported.Answer(request, request.Context.Settings, writeAnswer)
}

func readRequest(r *abi.Reader) Request {
	return Request{
		Context:      plugin.ReadContext(r),
		Driver:       readDriver(r),
		Cluster:      readCluster(r),
		Registration: registrations[r.U8()],
		Installed:    r.Bool(),
		InUse:        r.Bool(),
	}
}

func readDriver(r *abi.Reader) Driver {
	r.Align(8)
	defer r.Align(8)
	return Driver{
		Meta:         plugin.ReadMeta(r),
		Platforms:    abi.List(r, (*abi.Reader).Text),
		RequiredGate: r.OptionalText(),
		SkipWhen:     r.Pairs(),
	}
}

func readCluster(r *abi.Reader) Cluster {
	return Cluster{
		Platform:          r.OptionalText(),
		KubernetesVersion: r.Text(),
		Facts:             r.Pairs(),
		Gates:             abi.Map(r, (*abi.Reader).Bool),
		Nodes:             abi.List(r, readNodeGroup),
	}
}

func readNodeGroup(r *abi.Reader) NodeGroup {
	return NodeGroup{Labels: r.Pairs(), Count: r.U32()}
}

func writeAnswer(w *abi.Writer, answer Answer) {
	abi.WriteCase(w, "Verdict", answer.Verdict, verdicts)
	plugin.WriteExplanation(w, answer.Why)
}
