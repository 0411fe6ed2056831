package ptyrpc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error describes a failed call. Use [errors.As] to get it. If the call's context ended the call,
// [errors.Is] also finds [context.Canceled] or [context.DeadlineExceeded].
type Error struct {
	// Code is the gRPC status code.
	Code codes.Code
	// Reason says why ptyrpc refused the call, such as "SESSION_NOT_FOUND". It is empty for other
	// failures, such as a broken connection.
	Reason string
	// Message describes the cause, and what to do about it.
	Message string
	// Metadata has details for programs, such as "field" with INVALID_FIELD.
	Metadata map[string]string

	status *status.Status
	cause  error
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return "ptyrpc: " + e.Message
	}
	return fmt.Sprintf("ptyrpc: %s (%s)", e.Message, e.Reason)
}

// Unwrap returns the context's error, if that is what ended the call.
func (e *Error) Unwrap() error { return e.cause }

// GRPCStatus lets [status.Code] and [status.FromError] read the error.
func (e *Error) GRPCStatus() *status.Status {
	if e.status == nil {
		return status.New(e.Code, e.Message)
	}
	return e.status
}

// ReasonOf returns the [Error.Reason] in err's chain, or "" if there is none.
func ReasonOf(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return ""
}

// convertError turns a gRPC status error into an [*Error]. Other errors, such as io.EOF, are
// returned unchanged.
func (c *Client) convertError(ctx context.Context, err error) error {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	failure := &Error{Code: s.Code(), Message: s.Message(), status: s}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "ptyrpc" {
			failure.Reason, failure.Metadata = info.GetReason(), info.GetMetadata()
			return failure
		}
	}
	switch s.Code() {
	case codes.Unavailable:
		failure.Message = fmt.Sprintf("cannot reach %s: %s", c.options.Address, s.Message())
	case codes.DeadlineExceeded: // The server may notice the deadline before the context does.
		failure.cause = context.DeadlineExceeded
	case codes.Canceled:
		failure.cause = ctx.Err()
	}
	return failure
}

// invalidField returns the error for a bad argument, in the same form as the server's INVALID_FIELD.
func invalidField(field, problem string) error {
	return &Error{
		Code:     codes.InvalidArgument,
		Reason:   "INVALID_FIELD",
		Message:  field + " " + problem,
		Metadata: map[string]string{"field": field},
	}
}

// contextError returns the error for a call whose context has ended. If the call was waiting to
// retry, last is the failure of its latest attempt.
func contextError(ctx context.Context, last *Error) error {
	s := status.FromContextError(ctx.Err())
	failure := &Error{Code: s.Code(), Message: s.Message(), cause: ctx.Err()}
	if last != nil {
		failure.Message += ", after: " + last.Message
	}
	return failure
}

// transient reports whether the server was unavailable, or the connection broke under the call.
func (e *Error) transient() bool {
	// A proxy that loses its server resets the stream, which gRPC reports under these codes.
	reset := e.Code == codes.Internal && (strings.Contains(e.Message, "RST_STREAM") ||
		strings.Contains(e.Message, "without sending trailers") ||
		strings.Contains(e.Message, "unexpected EOF"))
	broken := e.Reason == "" && e.cause == nil && (reset || e.Code == codes.Canceled)
	return e.Code == codes.Unavailable || broken
}
