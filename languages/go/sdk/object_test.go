package sdk

import (
	"encoding/json"
	"testing"
)

func parse(t *testing.T, text string) Object {
	t.Helper()
	var object Object
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAnObjectGivesItsMetadata(t *testing.T) {
	o := parse(t, `{"metadata": {"name": "a", "namespace": "b", "labels": {"k": "c"}, "annotations": {"k": "d"}}}`)
	if got := o.Name() + o.Namespace() + o.Label("k") + o.Annotation("k"); got != "abcd" {
		t.Errorf("got %q", got)
	}
}

func TestAnObjectOfAnotherShapeHasNothing(t *testing.T) {
	for _, o := range []Object{nil, parse(t, `{"metadata": 3, "data": [1], "status": {"conditions": [7]}}`)} {
		if _, known := o.Condition("Ready"); known || o.Name()+o.Label("k")+o.Data("k") != "" {
			t.Errorf("found something in %v", o)
		}
	}
}

func TestAConditionIsTrueFalseOrNotKnown(t *testing.T) {
	o := parse(t, `{"status": {"conditions": [{"type": "A", "status": "True"},
		{"type": "B", "status": "False"}, {"type": "C", "status": "Unknown"}]}}`)
	for name, want := range map[string][2]bool{"A": {true, true}, "B": {false, true}, "C": {}, "D": {}} {
		if isTrue, known := o.Condition(name); [2]bool{isTrue, known} != want {
			t.Errorf("%s: got %v, %v", name, isTrue, known)
		}
	}
}

func TestAFieldIsReadExactlyByItsPointer(t *testing.T) {
	o := parse(t, `{"a/b~": [0, 9007199254740993], "null": null}`)
	var number int64
	if found, err := o.Field("/a~1b~0/1", &number); !found || number != 9007199254740993 {
		t.Errorf("got %v, %v, %v", number, found, err)
	}
	for _, pointer := range []string{"/null", "/missing", "/a~1b~0/2"} {
		if found, err := o.Field(pointer, &number); found || err != nil {
			t.Errorf("%s: got %v, %v", pointer, found, err)
		}
	}
	_, err := o.Field("/a~1b~0", &number)
	wantError(t, err, "/a~1b~0: ")
	_, err = o.Field("status.phase", &number)
	wantError(t, err, "JSON pointer")
}
