// Package plugin holds what the plugin exported, and the parts of the contract that all decisions share.
package plugin

import (
	"fmt"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/settings"
)

// About answers the contract's interface of that name.
type About struct {
	Info          sdk.Info
	Schema        func() string
	CheckSettings func(text []byte) error
}

// Decide answers a request, with the settings still as JSON.
type Decide[Request, Answer any] func(request Request, settings []byte) (Answer, error)

// Exported is nil until [Export] is called.
var Exported *About

// Export sets [Exported], and returns a function that reads the settings and then calls decide.
func Export[R, S, A any](info sdk.Info, defaults S, decide func(R, S) (A, error)) Decide[R, A] {
	if Exported != nil {
		panic("Export was called twice, but a plugin makes exactly one decision")
	}
	Exported = &About{
		Info:   info,
		Schema: func() string { return settings.Schema(defaults) },
		CheckSettings: func(text []byte) error {
			_, err := settings.Read(text, defaults)
			return err
		},
	}
	return func(request R, text []byte) (A, error) {
		values, err := settings.Read(text, defaults)
		if err != nil {
			var none A
			return none, fmt.Errorf("settings: %w", err)
		}
		return decide(request, values)
	}
}
