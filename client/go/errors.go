// gRPC statuses as errors that work with errors.Is and errors.As.

package informerd

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "informerd/client/go/informerdv1"
)

// The kinds of [Error], for [errors.Is]. Only ErrNotFound says that an object is absent.
var (
	// ErrNotFound means that the object is absent from a synced cache that covers it.
	ErrNotFound = errors.New("not found")
	// ErrInvalidArgument means a malformed selector, path, expression, version or token, or an unknown
	// index.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrFailedPrecondition means that the resource is not served, that the request is wider than the
	// cache, or that informerd is too old for an option.
	ErrFailedPrecondition = errors.New("failed precondition")
	// ErrUnauthenticated means that a shared service got no token, or a bad one.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrPermissionDenied means that informerd or the caller may not read this, or that this process
	// may not open the socket.
	ErrPermissionDenied = errors.New("permission denied")
	// ErrUnavailable means not synced or not caught up in time, too stale, or disconnected.
	ErrUnavailable = errors.New("unavailable")
	// ErrResourceExhausted means that a cap on caches, indexes, queues or streams was reached.
	ErrResourceExhausted = errors.New("resource exhausted")
	// ErrAborted means that the snapshot of a page token is gone.
	ErrAborted = errors.New("aborted")
)

var kinds = map[codes.Code]error{
	codes.NotFound:           ErrNotFound,
	codes.InvalidArgument:    ErrInvalidArgument,
	codes.FailedPrecondition: ErrFailedPrecondition,
	codes.Unauthenticated:    ErrUnauthenticated,
	codes.PermissionDenied:   ErrPermissionDenied,
	codes.Unavailable:        ErrUnavailable,
	codes.ResourceExhausted:  ErrResourceExhausted,
	codes.Aborted:            ErrAborted,
	codes.Canceled:           context.Canceled,
	codes.DeadlineExceeded:   context.DeadlineExceeded,
}

// An Error is a failed call. It wraps the Err variable, or the context error, that matches its
// code.
type Error struct {
	Code codes.Code
	// Reason names the cause for programs. It is empty unless informerd itself answered, or is
	// "SERVER_TOO_OLD" where informerd ignored an option, or lacks counts and pages.
	Reason string
	// Message names the cause for people.
	Message string
	// State is how current the cache was, where informerd says so: always with ErrNotFound.
	State State
}

func (e *Error) Error() string { return fmt.Sprintf("informerd: %s: %s", e.Code, e.Message) }

func (e *Error) Unwrap() error { return kinds[e.Code] }

// serverTooOld returns the error for an option that informerd did not confirm.
func serverTooOld(option string) error {
	return &Error{
		Code:    codes.FailedPrecondition,
		Reason:  "SERVER_TOO_OLD",
		Message: "this informerd ignores " + option + ": upgrade it, or leave the option out",
	}
}

// orTooOld takes a missing method for an informerd that is too old for a feature.
func orTooOld(err error, feature string) error {
	var e *Error
	if !errors.As(err, &e) || e.Code != codes.Unimplemented {
		return err
	}
	return &Error{
		Code:    codes.FailedPrecondition,
		Reason:  "SERVER_TOO_OLD",
		Message: "this informerd is too old for " + feature + ": upgrade it",
	}
}

func fromStatus(err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	e := &Error{Code: s.Code(), Message: s.Message()}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			if detail.GetDomain() == "informerd" {
				e.Reason = detail.GetReason()
			}
		case *pb.State:
			e.State = newState(detail)
		}
	}
	return e
}
