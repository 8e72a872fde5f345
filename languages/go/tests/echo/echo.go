// The echo plugins prove the SDK's ABI. Each gives the answer that its settings spell out, and adds
// each field of the request to why.extra as JSON. This file goes beside each one's main.go.
package main

import (
	"encoding/json"
	"errors"

	"trimtab.dev/sdk"
)

var info = sdk.Info{Name: "echo", Version: "1.2.3", Summary: "Echoes"}

type settings[Answer any] struct {
	Answer Answer
	Error  string
	// Try names what the batch plugin does besides, which is the same for every decision.
	Try string
}

// echo puts the request into why, unless the settings ask for an error.
func (s settings[Answer]) echo(request any, why *sdk.Explanation) error {
	if s.Error != "" {
		return errors.New(s.Error)
	}
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	why.Extra = map[string]string{}
	for name, value := range fields {
		why.Extra[name] = string(value)
	}
	return nil
}

func main() {}
