package sdk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Object is a Kubernetes object of any kind, for a plugin that reads too little of it to need a
// struct. Text that is missing reads as empty, also from a nil Object.
type Object map[string]any

// UnmarshalJSON keeps numbers as [json.Number], because a float64 would round large integers.
func (o *Object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(o))
}

// Name returns metadata.name.
func (o Object) Name() string { return o.text("metadata", "name") }

// Namespace returns metadata.namespace, which is empty for a cluster-scoped object.
func (o Object) Namespace() string { return o.text("metadata", "namespace") }

// Label returns the value of a label.
func (o Object) Label(key string) string { return o.text("metadata", "labels", key) }

// Annotation returns the value of an annotation.
func (o Object) Annotation(key string) string { return o.text("metadata", "annotations", key) }

// Data returns a value in the data of a ConfigMap.
func (o Object) Data(key string) string { return o.text("data", key) }

// Condition returns whether a condition in status.conditions is True. The second result is false if
// the condition is Unknown or missing.
func (o Object) Condition(conditionType string) (isTrue, known bool) {
	conditions, _ := o.find("status", "conditions").([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == conditionType {
			status := condition["status"]
			return status == "True", status == "True" || status == "False"
		}
	}
	return false, false
}

// Field reads the field at a JSON pointer, such as /status/readyReplicas, as [json.Unmarshal] does.
// It returns false if the field is missing or null.
func (o Object) Field(pointer string, into any) (bool, error) {
	// Otherwise status.phase would look like a field that is never set.
	if !strings.HasPrefix(pointer, "/") {
		return false, fmt.Errorf("%q is not a JSON pointer such as /status/phase", pointer)
	}
	path := strings.Split(pointer[1:], "/")
	for i, token := range path {
		path[i] = strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
	}
	value := o.find(path...)
	if value == nil {
		return false, nil
	}
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", pointer, err)
	}
	return true, nil
}

func (o Object) text(path ...string) string {
	text, _ := o.find(path...).(string)
	return text
}

func (o Object) find(path ...string) any {
	var value any = map[string]any(o)
	for _, key := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			index, err := strconv.Atoi(key)
			if err != nil || index < 0 || index >= len(parent) {
				return nil
			}
			value = parent[index]
		default:
			return nil
		}
	}
	return value
}
