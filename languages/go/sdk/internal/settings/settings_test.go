package settings

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"trimtab.dev/sdk"
)

type step struct {
	Pods uint8 `json:"pods"`
}

type common struct {
	Note string `json:"note,omitempty"`
}

type example struct {
	common
	Count  uint32          `json:"count"`
	Steps  []step          `json:"steps"`
	Zones  map[string]bool `json:"zones"`
	Last   *step           `json:"last"`
	Until  time.Time       `json:"until"`
	Hidden int             `json:"-"`
}

func (e *example) Validate() error {
	if e.Count > 10 {
		return errors.New("count: must be at most 10")
	}
	return nil
}

func defaults() example {
	return example{Count: 1, Steps: []step{{2}}, Zones: map[string]bool{"a": true}, Last: &step{3}}
}

func TestWhatIsLeftOutKeepsItsDefault(t *testing.T) {
	got, err := Read([]byte(`{"last": {}}`), defaults())
	if err != nil || !reflect.DeepEqual(got, defaults()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestWhatIsGivenReplacesItsDefaultAndLeavesTheDefaultsAlone(t *testing.T) {
	shared := defaults()
	text := `{"note": "n", "count": 0, "steps": [{}], "zones": {"b": true}, "last": {"pods": 4}}`
	got, err := Read([]byte(text), shared)
	want := example{common: common{"n"}, Steps: []step{{}}, Zones: map[string]bool{"b": true}, Last: &step{4}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if !reflect.DeepEqual(shared, defaults()) {
		t.Errorf("the defaults became %+v", shared)
	}
}

func TestNullClearsAPointer(t *testing.T) {
	if got, err := Read([]byte(`{"last": null}`), defaults()); err != nil || got.Last != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnErrorNamesTheField(t *testing.T) {
	for text, want := range map[string]string{
		`{"Count": 1}`:                   `unknown field "Count"; the fields are ["count" "last" `,
		`{"Hidden": 1}`:                  `unknown field "Hidden"`,
		`{"last": {"podz": 1}}`:          `last: unknown field "podz"`,
		`{"count": "1"}`:                 `count: expected uint32, found string`,
		`{"count": -1}`:                  `count: expected uint32, found number -1`,
		`{"count": null}`:                `count: expected uint32, found null`,
		`{"count": 11}`:                  `count: must be at most 10`,
		`{"steps": {}}`:                  `steps: expected array, found object`,
		`{"steps": [{}, {"pods": 256}]}`: `steps[1].pods: expected uint8, found number 256`,
		`{"zones": {"a": 1}}`:            `zones.a: expected boolean, found number`,
		`{"until": "soon"}`:              `until: parsing time`,
		`[]`:                             `expected object, found array`,
	} {
		if _, err := Read([]byte(text), defaults()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", text, err, want)
		}
	}
}

func TestSettingsBehindAPointerAreValidatedToo(t *testing.T) {
	if _, err := Read([]byte(`{"count": 11}`), &example{}); err == nil {
		t.Error("got no error")
	}
}

func TestNoSettingsTakesNoneAndHasNoSchema(t *testing.T) {
	if _, err := Read([]byte(`{"a": 1}`), sdk.NoSettings{}); err == nil || Schema(sdk.NoSettings{}) != "" {
		t.Errorf("got %v and the schema %q", err, Schema(sdk.NoSettings{}))
	}
}

func TestTheSchemaHasTypesDefaultsAndDescriptions(t *testing.T) {
	type tree struct {
		Size     uint             `json:"size" description:"How many."`
		Name     *string          `json:"name"`
		Children []tree           `json:"children"`
		Weights  map[string]int32 `json:"weights"`
	}
	want := `{"$schema":"https://json-schema.org/draft/2020-12/schema","additionalProperties":false,` +
		`"properties":{"children":{"items":{},"type":"array"},"name":{"type":["string","null"]},` +
		`"size":{"default":2,"description":"How many.","minimum":0,"type":"integer"},` +
		`"weights":{"additionalProperties":{"type":"integer"},"type":"object"}},"type":"object"}`
	if got := Schema(tree{Size: 2}); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
