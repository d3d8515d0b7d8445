package engine

/*
#include <stdbool.h>
#include <stdint.h>
#cgo noescape freshet_assign_string
#cgo nocallback freshet_assign_string
bool freshet_assign_string(void *vector, uint64_t index, const char *text, uint64_t length);
bool freshet_allow_nulls(void *vector);
bool freshet_copy(void *from, void *to, void *selection, uint64_t count);
bool freshet_reserve_list(void *vector, uint64_t capacity);
*/
import "C"

import (
	"sync"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/fault"
)

// The methods below allocate. They panic if they cannot, up to the guarded of the callback that fills the vector.

func (v *vector) assignString(i int, s string) {
	must(C.freshet_assign_string(v.raw.Ptr, C.uint64_t(i), (*C.char)(unsafe.Pointer(unsafe.StringData(s))), C.uint64_t(len(s))))
}

func (v *vector) allowNulls() { must(C.freshet_allow_nulls(v.raw.Ptr)) }

func (v *vector) reserveList(capacity int) {
	must(C.freshet_reserve_list(v.raw.Ptr, C.uint64_t(capacity)))
}

// allRows selects each row of a vector, in order.
var allRows = sync.OnceValue(func() duckdb.SelectionVector {
	selection := duckdb.CreateSelectionVector(vectorRows)
	places := unsafe.Slice(duckdb.SelectionVectorGetDataPtr(selection), vectorRows)
	for i := range places {
		places[i] = duckdb.SelT(i)
	}
	return selection
})

func (v *vector) copyFrom(from duckdb.Vector, rows int) {
	must(C.freshet_copy(from.Ptr, v.raw.Ptr, allRows().Ptr, C.uint64_t(rows)))
}

func must(allocated C.bool) {
	if !allocated {
		panic(errOutOfMemory)
	}
}

// guarded runs a callback's work, and tells DuckDB of any failure. A panic cannot unwind through DuckDB's frames.
func guarded(report func(message string), work func() error) {
	var err error
	defer func() {
		if err != nil {
			failure := fault.From(err)
			report(fault.Tag(failure.Class) + failure.Message)
		}
	}()
	defer fault.Recover(&err)
	err = work()
}
