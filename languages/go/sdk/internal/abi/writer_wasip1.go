package abi

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// resultSize is at least the size of any result in the contract. The host checks that the whole of a
// result lies in memory, even if its case is a short one.
const resultSize = 128

// Writer lays out one value after another.
type Writer struct {
	bytes []byte
	err   error
}

// Fail notes that a value cannot be written. The first error is kept.
func (w *Writer) Fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Align pads to the next multiple of alignment.
func (w *Writer) Align(alignment int) {
	for len(w.bytes)%alignment != 0 {
		w.U8(0)
	}
}

// U8 writes a byte, such as the case of a variant.
func (w *Writer) U8(value uint8) {
	w.bytes = append(w.bytes, value)
}

// U32 writes a u32.
func (w *Writer) U32(value uint32) {
	w.Align(4)
	w.bytes = binary.LittleEndian.AppendUint32(w.bytes, value)
}

// S64 writes an s64.
func (w *Writer) S64(value int64) {
	w.Align(8)
	w.bytes = binary.LittleEndian.AppendUint64(w.bytes, uint64(value))
}

// Text writes a string.
func (w *Writer) Text(text string) {
	text = ValidText(text)
	w.U32((&Writer{bytes: []byte(text)}).Store())
	w.U32(uint32(len(text)))
}

// Pairs writes a map of strings, sorted by key so that equal maps give equal answers.
func (w *Writer) Pairs(pairs map[string]string) {
	// Repairing a key can change its place, or make it equal to another.
	repaired := make(map[string]string, len(pairs))
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		repaired[ValidText(key)] = pairs[key]
	}
	WriteList(w, slices.Sorted(maps.Keys(repaired)), func(w *Writer, key string) {
		w.Text(key)
		w.Text(repaired[key])
	})
}

// OptionalTime writes an option<timestamp>.
func (w *Writer) OptionalTime(value *time.Time) {
	w.Align(8)
	if value == nil {
		w.U8(0)
		w.S64(0)
		return
	}
	w.U8(1)
	w.S64(value.Unix())
}

// OptionalText writes an option<string>, which is absent if the text is empty.
func (w *Writer) OptionalText(text string) {
	w.Align(4)
	w.U8(uint8(min(len(text), 1)))
	w.Text(text)
}

// Store copies what was written to where the host can read it, and returns the address.
func (w *Writer) Store() uint32 {
	size := uint32(len(w.bytes))
	address := allocate(size, 8)
	copy(bytesAt(address, size), w.bytes)
	return address
}

// WriteList writes a list.
func WriteList[T any](w *Writer, list []T, write func(*Writer, T)) {
	var items Writer
	for _, item := range list {
		write(&items, item)
	}
	w.Fail(items.err)
	w.U32(items.Store())
	w.U32(uint32(len(list)))
}

// WriteCase writes the position of a value among the cases of its enum or variant.
func WriteCase[T ~string](w *Writer, field string, value T, cases []T) {
	index := slices.Index(cases, value)
	if index < 0 {
		w.Fail(fmt.Errorf("the answer's %s is %q, which is none of %q", field, value, cases))
	}
	w.U8(uint8(index))
}

// Result stores a result<T, string> of the given alignment, and returns its address. It holds what
// write writes, unless write returns an error or a value cannot be written.
func Result(alignment int, write func(*Writer) error) uint32 {
	var w Writer
	w.U8(0)
	w.Align(alignment)
	w.Fail(write(&w))
	if err := w.err; err != nil {
		w = Writer{}
		w.U8(1)
		w.Align(alignment)
		w.Text(err.Error())
	}
	w.Align(resultSize)
	return w.Store()
}

// ValidText replaces bytes that are not UTF-8, on which the host would trap.
func ValidText(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}
