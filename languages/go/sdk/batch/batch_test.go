package batch

import (
	"reflect"
	"slices"
	"testing"

	"trimtab.dev/sdk"
)

func TestThePlanGivesTheTargetsThatTheUserWrote(t *testing.T) {
	count := func(n uint32) *uint32 { return &n }
	for _, test := range []struct {
		request Request
		want    []uint32
	}{
		{Request{Replicas: 10}, []uint32{10}},
		{Request{Replicas: 10, NumBatches: count(0)}, []uint32{10}},
		{Request{Replicas: 10, NumBatches: count(3)}, []uint32{3, 6, 10}},
		{Request{Replicas: 10, NumBatches: count(1001)}, nil},
		{Request{Replicas: 10, Batches: []Size{{Pods, 1}, {Percent, 21}, {Pods, 1}}}, []uint32{1, 4, 10}},
		{Request{Replicas: 10, Batches: []Size{{Pods, 1}, {Rest, 0}, {Pods, 1}}}, []uint32{1, 10, 10}},
	} {
		got, err := test.request.Plan()
		if !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("got %v, %v; want %v", got, err, test.want)
		}
	}
}

func TestOnlyARolloutByEvictionHasItsInputs(t *testing.T) {
	if (Request{}).Eviction() != nil || (Request{}).NodeLabels() != nil {
		t.Error("a rollout by partition has them")
	}
	request := Request{Context: sdk.Context{Extra: map[string]string{
		"eviction":   `{"replaced": 1, "outdated": [0, 2], "down": [2], "escaped": [1]}`,
		"nodeLabels": `{"pool": {"main": [0, 1]}}`,
	}}}
	if got := request.Eviction(); !reflect.DeepEqual(got, &Eviction{1, []uint32{0, 2}, []uint32{2}, []uint32{1}}) {
		t.Errorf("got %+v", got)
	}
	if got := request.NodeLabels(); !slices.Equal(got["pool"]["main"], []uint32{0, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestAnOrderIsAlwaysAList(t *testing.T) {
	for want, indexes := range map[string][]uint32{"[]": nil, "[2,0]": {2, 0}} {
		var answer Answer
		answer.SetOrder(indexes)
		if got := answer.Why.Extra["order"]; got != want {
			t.Errorf("got %s; want %s", got, want)
		}
	}
}
