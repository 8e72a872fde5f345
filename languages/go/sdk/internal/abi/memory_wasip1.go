package abi

import "unsafe"

// Requests and answers lie outside Go's heap. The host allocates at times when the heap cannot be
// used: the WASI adapter asks for its stack while the runtime is still starting, and while a request
// is copied in, the plugin may call no import, so a collection would trap as it reads the clock.
// Nothing is freed, because each call gets a fresh instance.

const pageSize = 64 << 10

// next and end bound the free part of the latest pages. They have no initialisers, which would run
// after the first allocations.
var next, end uintptr

// sbrk takes whole pages from the runtime, which then never uses them. It returns nil if there are none.
//
//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//lint:ignore U1000 The host calls it.
//go:wasmexport cabi_realloc
func realloc(old, oldSize, alignment, size uint32) uint32 {
	address := allocate(size, alignment)
	if oldSize > 0 {
		copy(bytesAt(address, size), bytesAt(old, oldSize))
	}
	return address
}

func allocate(size, alignment uint32) uint32 {
	start := alignUp(next, uintptr(alignment))
	if end == 0 || start+uintptr(size) > end {
		length := alignUp(max(uintptr(size), 1), pageSize)
		start = uintptr(sbrk(length))
		if start == 0 {
			panic("out of memory")
		}
		end = start + length
	}
	next = start + uintptr(size)
	return uint32(start)
}

func alignUp(offset, alignment uintptr) uintptr {
	return (offset + alignment - 1) &^ (alignment - 1)
}

func bytesAt(address, size uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

// StringAt returns a string that the host wrote. It needs no copy, since that memory is never reused.
func StringAt(address, size uint32) string {
	if size == 0 {
		return ""
	}
	return unsafe.String(&bytesAt(address, size)[0], size)
}
