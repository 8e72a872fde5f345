// This plugin starts a storage driver only on clusters with enough nodes.
package main

import (
	"fmt"

	"trimtab.dev/sdk"
	"trimtab.dev/sdk/driver"
)

// Settings is the policy's settings. The defaults are in init.
type Settings struct {
	MinNodes uint64 `json:"minNodes" description:"A smaller cluster does not get the driver."`
}

func decide(request driver.Request, settings Settings) (driver.Answer, error) {
	var nodes uint64
	for _, group := range request.Cluster.Nodes {
		nodes += uint64(group.Count)
	}
	message := fmt.Sprintf("the cluster has %d nodes", nodes)
	switch {
	case request.Registration == driver.Foreign:
		return driver.Answer{Verdict: driver.Conflict, Why: sdk.Why("ForeignDriver", message)}, nil
	case nodes < settings.MinNodes && !request.Installed:
		return driver.Answer{Verdict: driver.Skip, Why: sdk.Why("TooFewNodes", message)}, nil
	}
	return driver.Answer{Verdict: driver.Run, Why: sdk.Why("EnoughNodes", message)}, nil
}

var info = sdk.Info{Name: "{name}", Version: "0.1.0", Summary: "Skips clusters with too few nodes"}

func init() { driver.Export(info, Settings{MinNodes: 1}, decide) }

// Go requires a main function, but the host never runs it.
func main() {}
