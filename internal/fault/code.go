package fault

import "slices"

// codes are MySQL's error numbers, which SQL itself shows in SHOW WARNINGS.
var codes = [...]uint16{
	Internal: 1105, Syntax: 1064, Unsupported: 1235, Invalid: 1064, Limit: 1064, AccessDenied: 1227,
	NoDatabaseSelected: 1046, UnknownDatabase: 1049, UnknownTable: 1146, UnknownColumn: 1054, UnknownFunction: 1305,
	UnknownVariable: 1193, UnknownFile: 1017, FileExists: 1086, NotEmpty: 1010, AmbiguousColumn: 1052, DuplicateColumn: 1060, DatabaseExists: 1007,
	TableExists: 1050, NotGrouped: 1055, ColumnCount: 1136, SubqueryRows: 1242, NullValue: 1048, BadValue: 1366,
	TooLong: 1406, OutOfRange: 1264, RejectedRow: 1064, DuplicateKey: 1062, UnknownSavepoint: 1305, UnknownConnection: 1094,
	ReadOnly: 1792, Timeout: 3024, Conflict: 1213, Cancelled: 1317, OutOfMemory: 1041, Unavailable: 1180, Corrupt: 1034,
	DiskFull: 1021, Busy: 1226, Remote: 1430, Stale: 1430, Lost: 1430, Deposed: 1213, LabelTaken: 1064, TooLarge: 1153, Unauthenticated: 1045, TooManyFailures: 1129, TooManyConnections: 1040, BadAccount: 1396,
}

// Code returns the class's MySQL error number.
func (c Class) Code() uint16 { return codes[c] }

// ClassOf returns the first class that has a number; Internal if none has.
func ClassOf(code uint16) Class { return Class(max(slices.Index(codes[:], code), 0)) }
