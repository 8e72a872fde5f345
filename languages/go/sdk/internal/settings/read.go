// Package settings reads a policy's settings into a plugin's struct, and describes that struct.
//
// It walks the struct itself, because encoding/json ignores the case of names, takes null for any
// type, and writes into the maps and slices that the defaults hold.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"trimtab.dev/sdk"
)

// Read returns the defaults with what text sets, once they are valid. An error names the field.
func Read[S any](text []byte, defaults S) (S, error) {
	values := defaults
	if err := read(text, reflect.ValueOf(&values).Elem(), ""); err != nil {
		return values, err
	}
	// The first finds a method on a struct or on its pointer, and the second one where S is a pointer.
	for _, candidate := range []any{&values, values} {
		if validator, ok := candidate.(sdk.Validator); ok {
			return values, validator.Validate()
		}
	}
	return values, nil
}

func read(text json.RawMessage, into reflect.Value, path string) error {
	t := into.Type()
	switch {
	case t.Kind() == reflect.Pointer:
		return readPointer(text, into, path)
	case readsItself(t):
		return readLeaf(text, into, path)
	case isNull(text):
		return errorAt(path, fmt.Errorf("expected %s, found null", expected(t)))
	case t.Kind() == reflect.Struct:
		return readStruct(text, into, path)
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		return readMap(text, into, path)
	case t.Kind() == reflect.Slice && !isBytes(t):
		return readSlice(text, into, path)
	}
	return readLeaf(text, into, path)
}

func readPointer(text json.RawMessage, into reflect.Value, path string) error {
	if isNull(text) {
		into.SetZero()
		return nil
	}
	fresh := reflect.New(into.Type().Elem())
	if !into.IsNil() {
		fresh.Elem().Set(into.Elem())
	}
	into.Set(fresh)
	return read(text, fresh.Elem(), path)
}

func readStruct(text json.RawMessage, into reflect.Value, path string) error {
	var given map[string]json.RawMessage
	if err := unmarshal(text, &given, into.Type(), path); err != nil {
		return err
	}
	known := fields(into.Type())
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, ok := known[name]
		if !ok {
			names := slices.Sorted(maps.Keys(known))
			return errorAt(path, fmt.Errorf("unknown field %q; the fields are %q", name, names))
		}
		if err := read(given[name], into.FieldByIndex(field.Index), join(path, name)); err != nil {
			return err
		}
	}
	return nil
}

func readMap(text json.RawMessage, into reflect.Value, path string) error {
	var given map[string]json.RawMessage
	t := into.Type()
	if err := unmarshal(text, &given, t, path); err != nil {
		return err
	}
	into.Set(reflect.MakeMap(t))
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := reflect.New(t.Elem()).Elem()
		if err := read(given[key], value, join(path, key)); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), value)
	}
	return nil
}

func readSlice(text json.RawMessage, into reflect.Value, path string) error {
	var given []json.RawMessage
	if err := unmarshal(text, &given, into.Type(), path); err != nil {
		return err
	}
	into.Set(reflect.MakeSlice(into.Type(), len(given), len(given)))
	for i, item := range given {
		if err := read(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func readLeaf(text json.RawMessage, into reflect.Value, path string) error {
	into.SetZero()
	return unmarshal(text, into.Addr().Interface(), into.Type(), path)
}

// unmarshal words a wrong type for the author of a policy, who does not know the plugin's Go types.
func unmarshal(text json.RawMessage, into any, t reflect.Type, path string) error {
	err := json.Unmarshal(text, into)
	if err == nil {
		return nil
	}
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) && !readsItself(t) {
		err = fmt.Errorf("expected %s, found %s", expected(t), mismatch.Value)
	}
	return errorAt(path, err)
}

// expected names a number by its Go type, which shows the range.
func expected(t reflect.Type) string {
	name := jsonType(t)
	if name == "integer" {
		return t.Kind().String()
	}
	return name
}

func isNull(text json.RawMessage) bool {
	return string(text) == "null"
}

func join(path, name string) string {
	return strings.TrimPrefix(path+"."+name, ".")
}

func errorAt(path string, err error) error {
	if path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}
