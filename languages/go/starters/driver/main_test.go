package main

import (
	"testing"

	"trimtab.dev/sdk/driver"
)

func TestASmallClusterIsSkipped(t *testing.T) {
	request := driver.Request{Cluster: driver.Cluster{Nodes: []driver.NodeGroup{{Count: 2}}}}
	answer, err := decide(request, Settings{MinNodes: 3})
	if err != nil || answer.Verdict != driver.Skip {
		t.Errorf("got %+v, %v; want the verdict skip", answer, err)
	}
}
