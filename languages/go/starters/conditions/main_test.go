package main

import (
	"testing"

	"trimtab.dev/sdk/conditions"
)

func TestOneSourceDownCanBeTolerated(t *testing.T) {
	request := conditions.Request{Sources: []conditions.Source{
		{Name: "a", Conditions: []conditions.Condition{{Type: "Available", Status: conditions.True}}},
		{Name: "b", Conditions: []conditions.Condition{{Type: "Available", Status: conditions.False}}},
	}}
	answer, err := decide(request, Settings{Tolerate: 1})
	if err != nil || answer.Conditions[0].Status != conditions.True {
		t.Errorf("got %+v, %v; want Available to be True", answer, err)
	}
}
