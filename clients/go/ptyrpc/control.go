package ptyrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	// Release waits this long for the server to confirm that control is over.
	releaseTimeout = 5 * time.Second
	releaseWait    = 250 * time.Millisecond
)

var errReleased = errors.New("control was released")

// Control is control of a session's input, from [Client.TakeControl].
type Control struct {
	// Token is the ControlToken to pass to Write, Run and [Client.ResizeWithControlToken].
	Token string
	// Session is the session as it was when control was taken.
	Session *ptyrpcv1.Session

	release func()
	done    chan struct{}
	err     error
}

// TakeControl reserves a session's input until [Control.Release] is called or ctx ends. Meanwhile
// Write, Run and Resize need the token, and fail with "SESSION_CONTROLLED" without it. Control that
// is lost is never taken again automatically, because others may have typed in between.
func (c *Client) TakeControl(ctx context.Context, id string) (*Control, error) {
	held, cancel := context.WithCancelCause(ctx)
	retries := retries{client: c}
	stream, grant, err := c.openControl(held, id)
	for err != nil {
		if err := retries.pauseAfter(ctx, err); err != nil {
			cancel(nil)
			return nil, err
		}
		stream, grant, err = c.openControl(held, id)
	}
	control := &Control{Token: grant.ControlToken, Session: grant.Session, done: make(chan struct{})}
	var cancelled bool
	go func() {
		defer close(control.done)
		defer cancel(nil)
		var err error
		for err == nil {
			_, err = stream.Recv() // The later messages are heartbeats.
		}
		cancelled = held.Err() != nil
		if !errors.Is(err, io.EOF) && !errors.Is(context.Cause(held), errReleased) {
			control.err = err
		}
	}()
	control.release = sync.OnceFunc(func() {
		cancel(errReleased)
		if <-control.done; cancelled {
			c.confirmRelease(ctx, grant.Session)
		}
	})
	return control, nil
}

// Release gives control back. It returns once the server has released it and restored the
// terminal's size, so that the next Write needs no token. It is safe to call more than once.
func (c *Control) Release() { c.release() }

// Done returns a channel that is closed when control is over, for whatever reason.
func (c *Control) Done() <-chan struct{} { return c.done }

// Err returns an [*Error] if control was lost, as when the connection broke or the context ended.
// It returns nil while control lasts, and if the session ended or [Control.Release] was called.
func (c *Control) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// openControl makes one attempt at TakeControl, and returns the stream with its first message.
func (c *Client) openControl(ctx context.Context, id string) (
	stream ptyrpcv1.PtyService_TakeControlClient, grant *ptyrpcv1.TakeControlResponse, err error) {
	if stream, err = c.stub.TakeControl(ctx, &ptyrpcv1.TakeControlRequest{Id: id}); err == nil {
		grant, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		err = &Error{Code: codes.Unavailable, Message: "the stream ended early"}
	} else if status.Code(err) == codes.Unimplemented {
		err = cmp.Or(c.requireOfNode(ctx, id, "control"), err)
	}
	return stream, grant, err
}

// confirmRelease waits until the server has seen the control stream close. Cancelling a stream has
// no reply, so without this the caller's next Write could overtake the cancellation and be refused.
// Each wait is short, because somebody else may take control before it begins. Errors are ignored:
// a server that cannot be reached ends control by itself.
func (c *Client) confirmRelease(ctx context.Context, granted *ptyrpcv1.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	wait := &ptyrpcv1.WaitCondition{ControlReleased: true, Timeout: durationpb.New(releaseWait), MaxTextBytes: 1}
	for position := granted.GetTotalBytes(); ; {
		response, err := c.stub.Wait(ctx, &ptyrpcv1.WaitRequest{Id: granted.GetId(), Position: position, Wait: wait})
		result := response.GetResult()
		if err != nil || result.GetSession().GetController() != granted.GetController() {
			return
		}
		position = result.GetPosition()
	}
}
