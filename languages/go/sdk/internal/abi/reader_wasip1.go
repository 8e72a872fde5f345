package abi

import (
	"time"
	"unsafe"
)

// Reader reads one value after another from memory.
//
// Go evaluates the calls in a composite literal in the order in which they are written, so a literal
// that reads a record must list its fields in the contract's order.
type Reader struct {
	address uintptr
}

// NewReader returns a reader that starts at an address.
func NewReader(address uint32) *Reader {
	return &Reader{uintptr(address)}
}

// Align skips the padding up to the next multiple of alignment.
func (r *Reader) Align(alignment uintptr) {
	r.address = alignUp(r.address, alignment)
}

// number reads an integer, whose alignment is its size.
func number[T uint8 | uint32 | int64](r *Reader) T {
	size := unsafe.Sizeof(T(0))
	address := alignUp(r.address, size)
	r.address = address + size
	return *(*T)(unsafe.Add(nil, address))
}

// U8 reads a byte, such as the case of an enum or a variant.
func (r *Reader) U8() uint8 { return number[uint8](r) }

// U32 reads a u32.
func (r *Reader) U32() uint32 { return number[uint32](r) }

// Bool reads a bool.
func (r *Reader) Bool() bool { return r.U8() != 0 }

// Time reads a timestamp.
func (r *Reader) Time() time.Time { return time.Unix(number[int64](r), 0).UTC() }

// Text reads a string.
func (r *Reader) Text() string { return StringAt(r.U32(), r.U32()) }

// Pairs reads a map of strings.
func (r *Reader) Pairs() map[string]string { return Map(r, (*Reader).Text) }

// OptionalU32 reads an option<u32>.
func (r *Reader) OptionalU32() *uint32 { return option(r, 4, 4, (*Reader).U32) }

// OptionalTime reads an option<timestamp>.
func (r *Reader) OptionalTime() *time.Time { return option(r, 8, 8, (*Reader).Time) }

// OptionalText reads an option<string>.
func (r *Reader) OptionalText() *string { return option(r, 4, 8, (*Reader).Text) }

// option takes the alignment and size of the value, whose room is there even if it is absent.
func option[T any](r *Reader, alignment, size uintptr, read func(*Reader) T) *T {
	r.Align(alignment)
	present := r.Bool()
	r.Align(alignment)
	if !present {
		r.address += size
		return nil
	}
	value := read(r)
	return &value
}

// List reads a list.
func List[T any](r *Reader, read func(*Reader) T) []T {
	items := NewReader(r.U32())
	list := make([]T, r.U32())
	for i := range list {
		list[i] = read(items)
	}
	return list
}

// Map reads a list of tuples of a string and a value whose alignment is at most 4.
func Map[T any](r *Reader, read func(*Reader) T) map[string]T {
	items := NewReader(r.U32())
	count := r.U32()
	entries := make(map[string]T, count)
	for range count {
		key := items.Text()
		entries[key] = read(items)
	}
	return entries
}
