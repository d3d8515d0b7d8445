package s3

import (
	"errors"
	"net/http"

	"github.com/versity/versitygw/s3err"

	"github.com/freshetdb/freshet/internal/fault"
)

// answers has S3's code and status for each class. Clients try again after 500 and 503.
var answers = map[fault.Class]struct {
	code   string
	status int
}{
	fault.Invalid:         {"InvalidArgument", http.StatusBadRequest},
	fault.Limit:           {"InvalidRequest", http.StatusBadRequest},
	fault.TooLong:         {"KeyTooLongError", http.StatusBadRequest},
	fault.Unsupported:     {"NotImplemented", http.StatusNotImplemented},
	fault.AccessDenied:    {"AccessDenied", http.StatusForbidden},
	fault.Unauthenticated: {"AccessDenied", http.StatusForbidden},
	fault.TooManyFailures: {"AccessDenied", http.StatusForbidden},
	fault.ReadOnly:        {"AccessDenied", http.StatusForbidden},
	fault.UnknownDatabase: {"NoSuchBucket", http.StatusNotFound},
	fault.FileExists:      {"ObjectNameConflict", http.StatusConflict},
	fault.Conflict:        {"ConditionalRequestConflict", http.StatusConflict},
	fault.DiskFull:        {"InsufficientStorage", http.StatusInsufficientStorage},
	fault.Stale:           {"ServiceUnavailable", http.StatusServiceUnavailable},
	fault.Remote:          {"ServiceUnavailable", http.StatusServiceUnavailable},
	fault.Timeout:         {"ServiceUnavailable", http.StatusServiceUnavailable},
	fault.Cancelled:       {"ServiceUnavailable", http.StatusServiceUnavailable},
	fault.Unavailable:     {"ServiceUnavailable", http.StatusServiceUnavailable},
}

// restate makes a failure one of S3's. missing is that for what does not exist.
func (g *gateway) restate(err *error, missing s3err.ErrorCode) {
	if *err == nil {
		return
	} else if own, ok := errors.AsType[s3err.S3Error](*err); ok {
		*err = own
		return
	}
	failure := fault.From(*err)
	if answer, known := answers[failure.Class]; known {
		*err = s3err.APIError{Code: answer.code, HTTPStatusCode: answer.status, Description: failure.Message}
	} else if failure.Class == fault.UnknownFile {
		*err = s3err.GetAPIError(missing)
	} else {
		g.logger.Error("a request to the S3 API failed", "cause", *err)
		*err = s3err.GetAPIError(s3err.ErrInternalError)
	}
}
