package batch

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/plugin"
)

// These list the cases in the contract's order.
var (
	units = []Unit{Pods, Percent, Rest}
	gates = []Gate{Proceed, Wait, Abort}
)

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:batch/decision@1.0.0#decide
func decide(address uint32) uint32 {
	request := readRequest(abi.NewReader(address))
	return exported.Answer(request, request.Context.Settings, writeAnswer)
}

func readRequest(r *abi.Reader) Request {
	return Request{
		Context:        plugin.ReadContext(r),
		Rollout:        plugin.ReadMeta(r),
		Workload:       plugin.ReadMeta(r),
		Images:         r.Pairs(),
		PreviousImages: r.Pairs(),
		StartedAt:      r.Time(),
		Replicas:       r.U32(),
		Batches:        abi.List(r, readSize),
		NumBatches:     r.OptionalU32(),
		Released:       r.U32(),
		ReleasedAt:     r.OptionalTime(),
		Pods:           abi.List(r, readPod),
	}
}

func readSize(r *abi.Reader) Size {
	r.Align(4)
	size := Size{Unit: units[r.U8()], Value: r.U32()}
	// This case has room for a value, but the host writes none.
	if size.Unit == Rest {
		size.Value = 0
	}
	return size
}

func readPod(r *abi.Reader) Pod {
	r.Align(8)
	defer r.Align(8)
	return Pod{
		Index:          r.U32(),
		Labels:         r.Pairs(),
		Node:           r.Text(),
		Zone:           r.Text(),
		Updated:        r.Bool(),
		AvailableSince: r.OptionalTime(),
		Restarts:       r.U32(),
		WaitingReason:  r.OptionalText(),
	}
}

func writeAnswer(w *abi.Writer, answer Answer) {
	abi.WriteList(w, answer.Targets, (*abi.Writer).U32)
	abi.WriteCase(w, "Gate", answer.Gate, gates)
	plugin.WriteExplanation(w, answer.Why)
}
