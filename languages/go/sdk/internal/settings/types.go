package settings

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
)

// fields returns a struct's fields by their names in JSON, with those of the structs that it embeds
// by value.
func fields(t reflect.Type) map[string]reflect.StructField {
	byName := map[string]reflect.StructField{}
	for i := range t.NumField() {
		field := t.Field(i)
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		if field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct {
			for innerName, inner := range fields(field.Type) {
				if _, shadowed := byName[innerName]; !shadowed {
					inner.Index = append([]int{i}, inner.Index...)
					byName[innerName] = inner
				}
			}
		} else if field.IsExported() && tag != "-" {
			byName[cmp.Or(name, field.Name)] = field
		}
	}
	return byName
}

// readsItself returns whether a type's kind says nothing about the JSON that it takes.
func readsItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return true
	}
	return t.Kind() == reflect.Interface
}

// isBytes returns whether encoding/json takes a type as base64.
func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// jsonType returns what JSON Schema calls a type.
func jsonType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.String || isBytes(t):
		return "string"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "number"
	case kind == reflect.Slice || kind == reflect.Array:
		return "array"
	case kind == reflect.Struct || kind == reflect.Map:
		return "object"
	}
	return "integer"
}
