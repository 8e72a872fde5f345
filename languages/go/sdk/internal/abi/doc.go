// Package abi reads and writes values in the component model's canonical ABI.
//
// Each value lies at a multiple of its alignment. The methods of Reader and Writer see to that for
// single values. A record has the alignment of its most aligned field, which is 8 if it holds a
// timestamp, and the code for a record aligns to that before its first field and after its last.
//
// The package is empty unless it is built for WebAssembly.
package abi
