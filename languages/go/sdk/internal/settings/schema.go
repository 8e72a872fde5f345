package settings

import (
	"encoding/json"
	"reflect"
	"slices"

	"trimtab.dev/sdk"
)

// Schema returns the JSON Schema of the settings, or nothing for a plugin that takes none.
func Schema[S any](defaults S) string {
	if _, none := any(defaults).(sdk.NoSettings); none {
		return ""
	}
	root := describe(reflect.ValueOf(&defaults).Elem(), nil)
	root["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	// This cannot fail, because each default is JSON already.
	text, _ := json.Marshal(root)
	return string(text)
}

// describe allows any value where a type holds itself, which it finds among the outer types.
func describe(value reflect.Value, outer []reflect.Type) map[string]any {
	t := value.Type()
	if readsItself(t) || slices.Contains(outer, t) {
		return map[string]any{}
	}
	outer = append(outer, t)
	if t.Kind() == reflect.Pointer {
		target := reflect.Zero(t.Elem())
		if !value.IsNil() {
			target = value.Elem()
		}
		schema := describe(target, outer)
		if name, ok := schema["type"].(string); ok {
			schema["type"] = []string{name, "null"}
		}
		return schema
	}

	schema := map[string]any{"type": jsonType(t)}
	switch {
	case t.Kind() == reflect.Struct:
		schema["properties"] = properties(value, outer)
		schema["additionalProperties"] = false
	case t.Kind() == reflect.Map:
		schema["additionalProperties"] = describe(reflect.Zero(t.Elem()), outer)
	case jsonType(t) == "array":
		schema["items"] = describe(reflect.Zero(t.Elem()), outer)
	case value.CanUint():
		schema["minimum"] = 0
	}
	return schema
}

func properties(value reflect.Value, outer []reflect.Type) map[string]any {
	byName := map[string]any{}
	for name, field := range fields(value.Type()) {
		fieldValue := value.FieldByIndex(field.Index)
		schema := describe(fieldValue, outer)
		if description := field.Tag.Get("description"); description != "" {
			schema["description"] = description
		}
		// A struct's defaults are given with its own fields.
		if _, isStruct := schema["properties"]; !isStruct {
			if text, err := json.Marshal(fieldValue.Interface()); err == nil && !isNull(text) {
				schema["default"] = json.RawMessage(text)
			}
		}
		byName[name] = schema
	}
	return byName
}
