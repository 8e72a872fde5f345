package sdk

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

var declared = Context{
	References: map[string]json.RawMessage{
		"flags":  []byte(`{"data": {"frozen": "true"}}`),
		"nodes":  []byte(`[{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]`),
		"none":   []byte(` []`),
		"errors": []byte(`{"time": "2026-01-10T14:00:00Z", "series": [{"labels": {"a": "b"}, "value": 0.2}]}`),
	},
	Extra: map[string]string{
		"mode":    "Guard",
		"aliases": `["absent", "errors", "flags", "nodes", "none", "unsampled"]`,
		"metrics": `["errors", "unsampled"]`,
	},
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v; want one with %q", err, part)
	}
}

func TestAReferenceIsAnObjectOrAList(t *testing.T) {
	var flags Object
	if found, err := declared.Reference("flags", &flags); !found || flags.Data("frozen") != "true" {
		t.Errorf("got %v, %v, %v", flags, found, err)
	}
	var nodes []Object
	if _, err := declared.Reference("nodes", &nodes); len(nodes) != 2 || nodes[1].Name() != "b" {
		t.Errorf("got %v, %v", nodes, err)
	}
	_, err := declared.Reference("nodes", &flags)
	wantError(t, err, `"nodes": `)
}

func TestAnAbsentObjectIsNoErrorButAnUndeclaredAliasIs(t *testing.T) {
	if found, err := declared.Reference("absent", new(Object)); found || err != nil {
		t.Errorf("got %v, %v", found, err)
	}
	_, err := declared.Reference("flagz", new(Object))
	wantError(t, err, `declares no reference or metric "flagz"`)
	_, err = declared.ReferenceExists("errors")
	wantError(t, err, `declares no reference "errors"`)
	_, err = declared.Metric("flags")
	wantError(t, err, `declares no metric "flags"`)
}

func TestARequestThatDeclaresNothingAllowsAnyAlias(t *testing.T) {
	if found, err := (Context{}).Reference("any", new(Object)); found || err != nil {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestASelectorExistsIfItMatchesAnything(t *testing.T) {
	for alias, want := range map[string]bool{"flags": true, "nodes": true, "none": false, "absent": false} {
		if got, err := declared.ReferenceExists(alias); got != want || err != nil {
			t.Errorf("%s: got %v, %v", alias, got, err)
		}
	}
}

func TestAMetricHasAValueOnlyWithOneSeries(t *testing.T) {
	sample, err := declared.Metric("errors")
	if err != nil || sample.Time.Hour() != 14 || sample.Series[0].Labels["a"] != "b" {
		t.Fatalf("got %v, %v", sample, err)
	}
	if value, err := sample.Value(); err != nil || *value != 0.2 {
		t.Errorf("got %v, %v", value, err)
	}
	if value, err := (Sample{}).Value(); value != nil || err != nil {
		t.Errorf("got %v, %v", value, err)
	}
	_, err = Sample{Series: make([]Series, 2)}.Value()
	wantError(t, err, "2 series")
	_, err = declared.Metric("unsampled")
	wantError(t, err, "no sample")
}

func TestTheContextSaysWhatThePolicyDeclares(t *testing.T) {
	if declared.Mode() != Guard || (Context{}).Mode() != Decide {
		t.Error("the mode is wrong")
	}
	aliases, known := declared.ReferenceAliases()
	if !known || !slices.Equal(aliases, []string{"absent", "flags", "nodes", "none"}) {
		t.Errorf("got %v, %v", aliases, known)
	}
}
