// This plugin proves the SDK's ABI. It gives the answer that its settings spell out, and adds each
// field of the request to why.extra as JSON.
package main

import (
	"encoding/json"
	"errors"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/driver"
)

type settings struct {
	Answer driver.Answer
	Error  string
}

func decide(request driver.Request, settings settings) (driver.Answer, error) {
	answer := settings.Answer
	if settings.Error != "" {
		return answer, errors.New(settings.Error)
	}
	text, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return answer, err
	}
	answer.Why.Extra = map[string]string{}
	for name, value := range fields {
		answer.Why.Extra[name] = string(value)
	}
	return answer, nil
}

func init() {
	driver.Export(sdk.Info{Name: "echo", Version: "1.2.3", Summary: "Echoes"}, settings{}, decide)
}

func main() {}
