package plugin

import (
	"encoding/json"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/abi"
)

// Answer asks the plugin, and returns the address of the result.
func (decide Decide[R, A]) Answer(request R, settings []byte, write func(*abi.Writer, A)) uint32 {
	defer ExitOnPanic()
	mustBeExported()
	// Every answer holds an explanation, and so a timestamp.
	return abi.Result(8, func(w *abi.Writer) error {
		answer, err := decide(request, settings)
		if err == nil {
			write(w, answer)
		}
		return err
	})
}

// ReadJSON reads a string that holds JSON. It copies, because the plugin may change the bytes.
func ReadJSON(r *abi.Reader) json.RawMessage {
	return json.RawMessage(r.Text())
}

// ReadContext reads the record context.
func ReadContext(r *abi.Reader) sdk.Context {
	r.Align(8)
	defer r.Align(8)
	return sdk.Context{
		Now:        r.Time(),
		Settings:   ReadJSON(r),
		References: abi.Map(r, ReadJSON),
		Extra:      r.Pairs(),
	}
}

// ReadMeta reads the record meta.
func ReadMeta(r *abi.Reader) sdk.Meta {
	r.Align(8)
	defer r.Align(8)
	return sdk.Meta{
		Name:        r.Text(),
		Namespace:   r.Text(),
		Labels:      r.Pairs(),
		Annotations: r.Pairs(),
		Created:     r.Time(),
	}
}

// WriteExplanation writes the record explanation.
func WriteExplanation(w *abi.Writer, why sdk.Explanation) {
	w.Align(8)
	defer w.Align(8)
	w.Text(why.Reason)
	w.Text(why.Message)
	w.OptionalTime(why.RecheckAt)
	w.Pairs(why.Extra)
}
