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
	"fmt"
	"runtime/cgo"
	"strconv"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/types"
)

// The functions through which SQL reaches Go. Each takes a handle from Inputs first.
const (
	relationFunction = "freshet_relation"
	memberFunction   = "freshet_member"
	numberFunction   = "freshet_number"
)

// callFunction names the function that calls Go for a result type, which DuckDB fixes at registration.
func callFunction(result types.Type) string {
	return fmt.Sprintf("freshet_call_%d_%d", result.Kind, result.Scale)
}

var bigint = types.Of(types.BigInt)

func registerFunctions(connection duckdb.Connection) error {
	takeID := func(f duckdb.ScalarFunction) {
		withLogicalType(bigint, func(t duckdb.LogicalType) { duckdb.ScalarFunctionAddParameter(f, t) })
	}
	ok := registerRelation(connection) &&
		registerScalar(connection, memberFunction, types.Of(types.Boolean), C.freshetMember, takeID) &&
		registerScalar(connection, numberFunction, bigint, C.freshetNumber, takeID, duckdb.ScalarFunctionSetVolatile)

	anything := duckdb.CreateLogicalType(duckdb.TypeAny)
	defer duckdb.DestroyLogicalType(&anything)
	takeAnything := func(f duckdb.ScalarFunction) { duckdb.ScalarFunctionSetVarargs(f, anything) }
	var results []types.Type
	for kind := range kinds {
		if types.Kind(kind) != types.Decimal {
			results = append(results, types.Of(types.Kind(kind)))
		}
	}
	for scale := range types.MaxPrecision + 1 {
		results = append(results, types.DecimalOf(types.MaxPrecision, scale))
	}
	for _, result := range results {
		ok = ok && registerScalar(connection, callFunction(result), result, C.freshetCall,
			takeAnything, duckdb.ScalarFunctionSetSpecialHandling)
	}
	if !ok {
		return fault.New(fault.Internal, "a function could not be registered")
	}
	return nil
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
	duckdb.BindSetCardinality(info, duckdb.IdxT(source.rows), true)
	duckdb.BindSetBindData(info, newCell(handle), C.free)
}

//export freshetInitRelation
func freshetInitRelation(raw unsafe.Pointer) {
	duckdb.InitSetInitData(duckdb.InitInfo{Ptr: raw}, newCell(0), C.free)
}

//export freshetScanRelation
func freshetScanRelation(raw, output unsafe.Pointer) {
	info, chunk := duckdb.FunctionInfo{Ptr: raw}, duckdb.DataChunk{Ptr: output}
	source := cgo.Handle(*(*int64)(duckdb.FunctionGetBindData(info))).Value().(*relation)
	next := (*int64)(duckdb.FunctionGetInitData(info))
	count := min(vectorRows, source.rows-int(*next))
	vectors := openVectors(chunk, 0, source.schema)
	row := make(types.Row, len(vectors))
	for i := range count {
		source.read(int(*next)+i, row)
		for column := range vectors {
			vectors[column].write(i, &row[column])
		}
	}
	*next += int64(count)
	duckdb.DataChunkSetSize(chunk, duckdb.IdxT(count))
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
	if set, rows := lent[*rowid.Set](chunk); rows > 0 {
		found := unsafe.Slice((*bool)(duckdb.VectorGetData(duckdb.Vector{Ptr: output})), rows)
		set.Probe(integers(duckdb.DataChunkGetVector(chunk, 1), rows), found)
	}
}

//export freshetNumber
func freshetNumber(_, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	if numberer, rows := lent[Numberer](chunk); rows > 0 {
		first := numberer(integers(duckdb.DataChunkGetVector(chunk, 1), rows))
		ids := integers(duckdb.Vector{Ptr: output}, rows)
		for i := range ids {
			ids[i] = first + int64(i)
		}
	}
}

//export freshetCall
func freshetCall(info, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	if function, rows := lent[*call](chunk); rows > 0 {
		if err := function.apply(chunk, rows, duckdb.Vector{Ptr: output}); err != nil {
			failure := fault.From(err)
			duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, fault.Tag(failure.Class)+failure.Message)
		}
	}
}

func (c *call) apply(chunk duckdb.DataChunk, rows int, output duckdb.Vector) (err error) {
	// A panic cannot unwind through DuckDB's frames.
	defer fault.Recover(&err)
	args, result := openVectors(chunk, 1, c.parameters), openVector(output, c.result)
	for i, t := range c.parameters {
		if !matches(duckdb.VectorGetColumnType(args[i].raw), t) {
			return fault.New(fault.Internal, "argument %d of a function is not the %s that was planned", i+1, t)
		}
	}
	i := 0
	return (&Chunk{rows: rows, vectors: args}).Each(func(row types.Row) error {
		value, err := c.compute(row)
		if err == nil {
			result.write(i, &value)
			i++
		}
		return err
	})
}
