// Package fault defines the one error type that users see. Each protocol maps
// an error's class to its own codes.
package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"unicode/utf8"
)

// Class says what kind of thing went wrong.
type Class uint8

// The classes. An error that carries none is Internal.
const (
	Internal Class = iota
	Syntax
	Unsupported
	Invalid // well formed, but wrong in a way that has no class of its own
	Limit
	TooLarge
	AccessDenied
	Unauthenticated
	TooManyFailures
	TooManyConnections
	BadAccount // one that does not exist, or exists already
	NoDatabaseSelected
	UnknownDatabase
	UnknownTable
	UnknownColumn
	UnknownFunction
	UnknownVariable
	UnknownFile
	FileExists
	NotEmpty
	AmbiguousColumn
	DuplicateColumn
	DatabaseExists
	TableExists
	NotGrouped
	ColumnCount
	SubqueryRows
	NullValue
	BadValue
	TooLong
	OutOfRange
	RejectedRow // one of the four above, as a table in StarRocks' style reports it
	DuplicateKey
	LabelTaken
	UnknownSavepoint
	UnknownConnection
	ReadOnly
	Timeout
	Conflict
	Cancelled
	OutOfMemory
	DiskFull
	Busy
	Remote  // a store or a broker has failed
	Stale   // an object in a store has changed, or gone, since it was listed
	Lost    // a node of the cluster cannot be reached
	Deposed // the server does not lead, and so has written nothing
	Unavailable
	Corrupt
)

// Error is a failure with a class and, if a statement caused it, a position.
type Error struct {
	Class   Class
	Message string
	// Line and Column count from 1. They are 0 until Locate has set them.
	Line, Column int

	offset  int
	located bool
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("%s (line %d, column %d)", e.Message, e.Line, e.Column)
}

// New returns an error of the given class.
func New(class Class, format string, args ...any) error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// At returns an error caused by the text at a byte offset of a statement.
func At(offset int, class Class, format string, args ...any) error {
	return Place(New(class, format, args...), offset)
}

// Place gives err a byte offset, unless it is nil or has one.
func Place(err error, offset int) error {
	if err == nil {
		return nil
	}
	placed := *From(err)
	if !placed.located {
		placed.offset, placed.located = offset, true
	}
	return &placed
}

// Locate turns the byte offset of err into a line and column of the statement.
func Locate(err error, statement string) error {
	if err == nil {
		return nil
	}
	located := *From(err)
	if located.located && located.Line == 0 {
		before := statement[:min(located.offset, len(statement))]
		located.Line = 1 + strings.Count(before, "\n")
		located.Column = 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	}
	return &located
}

// From returns any non-nil error as an *Error, keeping the text that wraps it.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		whole := *known
		whole.Message = strings.Replace(err.Error(), known.Error(), known.Message, 1)
		return &whole
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return &Error{Class: Cancelled, Message: "the statement was cancelled"}
	}
	return &Error{Class: Internal, Message: err.Error()}
}

// Is reports whether err has the given class.
func Is(err error, class Class) bool {
	return err != nil && From(err).Class == class
}

// IsOfValue reports whether err is the fault of a value that something was computed from.
func IsOfValue(err error) bool {
	class := From(err).Class
	return class == Invalid || class >= SubqueryRows && class <= RejectedRow
}

// OfDisk gives the system's error for a full disk its class.
func OfDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return ErrDiskFull
	}
	return err
}

// ErrDiskFull is the failure of a statement that met the very end of the disk.
var ErrDiskFull = New(DiskFull, "the disk is full; make room, and send the statement again")

// Recover turns a panic into an error in *err, an Internal one unless it was with an *Error. It must be deferred.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		*err = cause
	default:
		*err = New(Internal, "internal error: %v", cause)
	}
}

const tagMark = "\x1f"

// Tag is the prefix by which a message keeps its class when generated SQL
// raises it inside the executor.
func Tag(class Class) string {
	return tagMark + string(rune('A'+class))
}

// Untag recovers an error from executor text that holds a Tag.
func Untag(text string) (*Error, bool) {
	_, tagged, _ := strings.Cut(text, tagMark)
	if tagged == "" || tagged[0] < 'A' || Class(tagged[0]-'A') > Corrupt {
		return nil, false
	}
	return &Error{Class: Class(tagged[0] - 'A'), Message: tagged[1:]}, true
}
