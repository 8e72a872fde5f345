package conditions

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/plugin"
)

// statuses lists the cases in the contract's order.
var statuses = []Status{True, False, Unknown}

//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:conditions/decision@1.0.0#decide
func decide(address uint32) uint32 {
	request := readRequest(abi.NewReader(address))
	return exported.Answer(request, request.Context.Settings, writeAnswer)
}

func readRequest(r *abi.Reader) Request {
	return Request{
		Context:  plugin.ReadContext(r),
		Rollup:   plugin.ReadMeta(r),
		Sources:  abi.List(r, readSource),
		Previous: abi.List(r, readCondition),
	}
}

func readSource(r *abi.Reader) Source {
	return Source{
		Name:       r.Text(),
		Level:      r.U32(),
		Critical:   r.Bool(),
		Objects:    abi.List(r, plugin.ReadMeta),
		Conditions: abi.List(r, readCondition),
		Changes:    abi.List(r, (*abi.Reader).Time),
	}
}

func readCondition(r *abi.Reader) Condition {
	r.Align(8)
	defer r.Align(8)
	return Condition{
		Type:    r.Text(),
		Status:  statuses[r.U8()],
		Reason:  r.Text(),
		Message: r.Text(),
		Since:   r.Time(),
	}
}

func writeAnswer(w *abi.Writer, answer Answer) {
	abi.WriteList(w, answer.Conditions, writeMerged)
	plugin.WriteExplanation(w, answer.Why)
}

func writeMerged(w *abi.Writer, condition Merged) {
	w.Text(condition.Type)
	abi.WriteCase(w, "Status", condition.Status, statuses)
	w.Text(condition.Reason)
	w.Text(condition.Message)
}
