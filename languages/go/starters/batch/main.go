// This plugin updates a few canary pods first, and then the rest.
package main

import (
	"fmt"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/batch"
)

// Settings is the policy's settings. The defaults are in init.
type Settings struct {
	Canaries uint32 `json:"canaries" description:"Pods in the first batch."`
}

func decide(request batch.Request, settings Settings) (batch.Answer, error) {
	targets := []uint32{min(settings.Canaries, request.Replicas), request.Replicas}
	why := sdk.Why("CanariesFirst", fmt.Sprintf("batches end at [%d, %d]", targets[0], targets[1]))
	// The host itself waits for each batch to be available before it acts on Proceed.
	return batch.Answer{Targets: targets, Gate: batch.Proceed, Why: why}, nil
}

var info = sdk.Info{Name: "{name}", Version: "0.1.0", Summary: "Updates canary pods first"}

func init() { batch.Export(info, Settings{Canaries: 1}, decide) }

// Go requires a main function, but the host never runs it.
func main() {}
