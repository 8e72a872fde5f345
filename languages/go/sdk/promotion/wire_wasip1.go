package promotion

import (
	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/internal/plugin"
)

// phases lists the cases in the contract's order.
var phases = []Phase{Pending, Running, Succeeded, Failed}

// This request is small enough that the host passes it as parameters, where each string and list is
// an address and a length. They are put into memory, so that it is read like the other requests.
//
//lint:ignore U1000 The host calls it.
//go:wasmexport trimtab:promotion/decision@1.0.0#decide
func decide(now int64, settings, settingsLen, references, referencesLen, extra, extraLen,
	migrations, migrationsLen uint32) uint32 {
	var w abi.Writer
	w.S64(now)
	for _, word := range []uint32{
		settings, settingsLen, references, referencesLen, extra, extraLen, migrations, migrationsLen,
	} {
		w.U32(word)
	}
	request := readRequest(abi.NewReader(w.Store()))
	return exported.Answer(request, request.Context.Settings, writeAnswer)
}

func readRequest(r *abi.Reader) Request {
	return Request{Context: plugin.ReadContext(r), Migrations: abi.List(r, readMigration)}
}

func readMigration(r *abi.Reader) Migration {
	r.Align(8)
	defer r.Align(8)
	return Migration{
		Meta:       plugin.ReadMeta(r),
		Target:     r.Text(),
		Phase:      phases[r.U8()],
		Priority:   int32(r.U32()),
		StartedAt:  r.OptionalTime(),
		FinishedAt: r.OptionalTime(),
	}
}

func writeAnswer(w *abi.Writer, answer Answer) {
	abi.WriteList(w, answer.Promote, (*abi.Writer).Text)
	abi.WriteList(w, answer.Pause, (*abi.Writer).Text)
	plugin.WriteExplanation(w, answer.Why)
}
