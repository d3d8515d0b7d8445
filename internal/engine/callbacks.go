package engine

/*
#include <stdlib.h>
extern void freshetBindRelation(void *info);
extern void freshetInitRelation(void *info);
extern void freshetScanRelation(void *info, void *output);
extern void freshetMember(void *info, void *input, void *output);
extern void freshetNumber(void *info, void *input, void *output);
extern void freshetCall(void *info, void *input, void *output);
*/
import "C"

import (
	"context"
	"fmt"
	"math"
	"runtime/cgo"
	"strconv"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// The functions through which SQL reaches Go. Each takes a handle from Inputs first.
const (
	relationFunction = "freshet_relation"
	memberFunction   = "freshet_member"
	numberFunction   = "freshet_number"
)

var (
	bigint          = types.Of(types.BigInt)
	errUnregistered = fault.New(fault.Internal, "a function could not be registered")
)

func registerFunctions(connection duckdb.Connection) error {
	takeID := func(f duckdb.ScalarFunction) {
		withLogicalType(bigint, func(t duckdb.LogicalType) { duckdb.ScalarFunctionAddParameter(f, t) })
	}
	ok := registerRelation(connection) &&
		registerScalar(connection, memberFunction, types.Of(types.Boolean), C.freshetMember, takeID) &&
		registerScalar(connection, numberFunction, bigint, C.freshetNumber, takeID, takeAnything, duckdb.ScalarFunctionSetVolatile)
	if !ok {
		return errUnregistered
	}
	return nil
}

// takeAnything gives a function any number of further arguments, which may be NULL.
func takeAnything(f duckdb.ScalarFunction) {
	anything := duckdb.CreateLogicalType(duckdb.TypeAny)
	defer duckdb.DestroyLogicalType(&anything)
	duckdb.ScalarFunctionSetVarargs(f, anything)
	duckdb.ScalarFunctionSetSpecialHandling(f)
}

// maxCallers bounds the functions that call Go, since DuckDB never forgets one.
const maxCallers = 10_000

// caller names a function that calls Go. DuckDB fixes a function's type and its
// volatility at registration, so there is one for each kind of call that has been made.
func (e *Engine) caller(result types.Type, volatile bool) (string, error) {
	signature := fmt.Sprint(result.Physical(), volatile)
	e.callersMutex.Lock()
	defer e.callersMutex.Unlock()
	if name := e.callers[signature]; name != "" {
		return name, nil
	}
	if len(e.callers) >= maxCallers {
		return "", fault.New(fault.Limit, "expressions of more than %d different types have been computed since the server started", maxCallers)
	}
	c, err := e.connect(context.Background())
	if err != nil {
		return "", err
	}
	defer c.release()
	name := "freshet_call_" + strconv.Itoa(len(e.callers))
	ok := registerScalar(c.raw, name, result, C.freshetCall, takeAnything, func(f duckdb.ScalarFunction) {
		if volatile {
			duckdb.ScalarFunctionSetVolatile(f)
		}
	})
	if !ok {
		return "", errUnregistered
	}
	e.callers[signature] = name
	return name, nil
}

func registerScalar(connection duckdb.Connection, name string, result types.Type, callback unsafe.Pointer,
	options ...func(duckdb.ScalarFunction),
) bool {
	f := duckdb.CreateScalarFunction()
	defer duckdb.DestroyScalarFunction(&f)
	duckdb.ScalarFunctionSetName(f, name)
	duckdb.ScalarFunctionSetFunction(f, callback)
	withLogicalType(bigint, func(t duckdb.LogicalType) { duckdb.ScalarFunctionAddParameter(f, t) })
	withLogicalType(result, func(t duckdb.LogicalType) { duckdb.ScalarFunctionSetReturnType(f, t) })
	for _, option := range options {
		option(f)
	}
	return duckdb.RegisterScalarFunction(connection, f) == duckdb.StateSuccess
}

func registerRelation(connection duckdb.Connection) bool {
	f := duckdb.CreateTableFunction()
	defer duckdb.DestroyTableFunction(&f)
	duckdb.TableFunctionSetName(f, relationFunction)
	withLogicalType(bigint, func(t duckdb.LogicalType) { duckdb.TableFunctionAddParameter(f, t) })
	duckdb.TableFunctionSetBind(f, C.freshetBindRelation)
	duckdb.TableFunctionSetInit(f, C.freshetInitRelation)
	duckdb.TableFunctionSetFunction(f, C.freshetScanRelation)
	return duckdb.RegisterTableFunction(connection, f) == duckdb.StateSuccess
}

// newCell returns an integer in C's memory, for DuckDB to keep and free.
func newCell(value int64) unsafe.Pointer {
	cell := C.malloc(8)
	*(*int64)(cell) = value
	return cell
}

//export freshetBindRelation
func freshetBindRelation(raw unsafe.Pointer) {
	info := duckdb.BindInfo{Ptr: raw}
	parameter := duckdb.BindGetParameter(info, 0)
	handle := duckdb.GetInt64(parameter)
	duckdb.DestroyValue(&parameter)
	source := cgo.Handle(handle).Value().(*relation)
	for i, t := range source.schema {
		withLogicalType(t, func(logical duckdb.LogicalType) { duckdb.BindAddResultColumn(info, "c"+strconv.Itoa(i), logical) })
	}
	duckdb.BindSetCardinality(info, duckdb.IdxT(source.rows), source.open == nil)
	duckdb.BindSetBindData(info, newCell(handle), C.free)
}

//export freshetInitRelation
func freshetInitRelation(raw unsafe.Pointer) {
	info := duckdb.InitInfo{Ptr: raw}
	if duckdb.InitSetInitData(info, newCell(0), C.free); relationAt(duckdb.InitGetBindData(info)).parallel {
		duckdb.InitSetMaxThreads(info, math.MaxInt16)
	}
}

func relationAt(cell unsafe.Pointer) *relation {
	return cgo.Handle(*(*int64)(cell)).Value().(*relation)
}

//export freshetScanRelation
func freshetScanRelation(raw, output unsafe.Pointer) {
	info, chunk := duckdb.FunctionInfo{Ptr: raw}, duckdb.DataChunk{Ptr: output}
	source, next := relationAt(duckdb.FunctionGetBindData(info)), (*int64)(duckdb.FunctionGetInitData(info))
	guarded(func(message string) { duckdb.FunctionSetError(info, message) }, func() error {
		if source.open != nil {
			return source.pass(next).fill(chunk)
		}
		vectors, count := openVectors(chunk, 0, source.schema), min(vectorRows, source.rows-int(*next))
		row := make(types.Row, len(vectors))
		for i := range count {
			source.read(int(*next)+i, row)
			for column := range vectors {
				vectors[column].write(i, &row[column])
			}
		}
		*next += int64(count)
		duckdb.DataChunkSetSize(chunk, duckdb.IdxT(count))
		return nil
	})
}

// lent returns the value behind a scalar function's first argument and the number of rows, if there are any.
func lent[T any](chunk duckdb.DataChunk) (value T, rows int) {
	if rows = int(duckdb.DataChunkGetSize(chunk)); rows > 0 {
		value = cgo.Handle(integers(duckdb.DataChunkGetVector(chunk, 0), rows)[0]).Value().(T)
	}
	return value, rows
}

func integers(raw duckdb.Vector, rows int) []int64 {
	return unsafe.Slice((*int64)(duckdb.VectorGetData(raw)), rows)
}

//export freshetMember
func freshetMember(_, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	if set, rows := lent[*membership](chunk); rows > 0 {
		found := unsafe.Slice((*bool)(duckdb.VectorGetData(duckdb.Vector{Ptr: output})), rows)
		set.Probe(integers(duckdb.DataChunkGetVector(chunk, 1), rows), found)
		if set.meter != nil {
			set.meter(rows)
		}
	}
}

//export freshetNumber
func freshetNumber(_, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	if numberer, rows := lent[Numberer](chunk); rows > 0 {
		first := numberer.Take(integers(duckdb.DataChunkGetVector(chunk, 1), rows))
		ids := integers(duckdb.Vector{Ptr: output}, rows)
		for i := range ids {
			ids[i] = first + int64(i)
		}
		if numberer.Tap != nil {
			numberer.Tap.take(rows, func(column int) duckdb.Vector {
				if column == 0 {
					return duckdb.Vector{Ptr: output}
				}
				return duckdb.DataChunkGetVector(chunk, duckdb.IdxT(column+1))
			})
		}
	}
}

//export freshetCall
func freshetCall(info, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	if function, rows := lent[*Call](chunk); rows > 0 {
		guarded(func(message string) { duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, message) }, func() error {
			return function.apply(chunk, rows, duckdb.Vector{Ptr: output})
		})
	}
}

func (c *Call) apply(chunk duckdb.DataChunk, rows int, output duckdb.Vector) error {
	args, result := openVectors(chunk, 1, c.Parameters), openVector(output, c.Result)
	for i, t := range c.Parameters {
		if !matches(duckdb.VectorGetColumnType(args[i].raw), t) {
			return fault.New(fault.Internal, "argument %d of a function is not the %s that was planned", i+1, t)
		}
	}
	i, room := 0, c.maxBytes
	return (&Chunk{rows: rows, vectors: args}).Each(func(row types.Row) error {
		value, err := c.Compute(row)
		if room -= int64(len(value.Str)); room < 0 {
			return errOutOfMemory
		}
		if err == nil {
			result.write(i, &value)
			i++
		}
		return err
	})
}
