// This plugin calls the whole available while few enough of its sources are down.
package main

import (
	"fmt"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/conditions"
)

// Settings is the policy's settings. The defaults are in init.
type Settings struct {
	Tolerate uint `json:"tolerate" description:"Sources that may be unavailable."`
}

func decide(request conditions.Request, settings Settings) (conditions.Answer, error) {
	var down, all uint
	for _, report := range request.Reports("Available") {
		all++
		if report.Condition.Status != conditions.True {
			down++
		}
	}
	available := conditions.StatusOf(down <= settings.Tolerate && down < all)
	message := fmt.Sprintf("%d of %d sources are down", down, all)
	merged := []conditions.Merged{
		{Type: "Available", Status: available, Reason: "Counted", Message: message},
		{Type: "Degraded", Status: conditions.StatusOf(down > 0), Reason: "Counted", Message: message},
	}
	return conditions.Answer{Conditions: merged, Why: sdk.Why("Counted", message)}, nil
}

var info = sdk.Info{Name: "{name}", Version: "0.1.0", Summary: "Tolerates a few sources that are down"}

func init() { conditions.Export(info, Settings{Tolerate: 0}, decide) }

// Go requires a main function, but the host never runs it.
func main() {}
