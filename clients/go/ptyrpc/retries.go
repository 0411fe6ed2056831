package ptyrpc

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
	defaultWait  = 30 * time.Second
	// An attempt that lasts this long before it fails is assumed to have reached the server.
	connectedAfter = time.Second
)

// retries chooses the pauses between one call's attempts. The RetryFor limit is counted from the
// first failure, not from the start of the call.
type retries struct {
	client   *Client
	pause    time.Duration
	giveUpAt time.Time
}

// reset records that the server was reached, so that the next failure starts a new outage.
func (r *retries) reset() { r.pause = 0 }

// pauseAfter sleeps until the next attempt is due and returns nil. It returns an error if the call
// should not be retried.
func (r *retries) pauseAfter(ctx context.Context, err error) error {
	if r.pause == 0 {
		r.pause, r.giveUpAt = firstPause, time.Now().Add(r.client.options.RetryFor)
	}
	left := time.Until(r.giveUpAt)
	failure, ok := errors.AsType[*Error](err)
	closed := r.client.conn.GetState() == connectivity.Shutdown
	if !ok || !failure.transient() || left <= 0 || closed {
		return err
	}
	select {
	case <-time.After(min(r.pause/2+rand.N(r.pause/2), left)):
		r.pause = min(2*r.pause, longestPause)
		return nil
	case <-ctx.Done():
		return contextError(ctx, failure)
	}
}

type unary[Request, Response any] = func(context.Context, Request, ...grpc.CallOption) (Response, error)

// call makes a call that is safe to repeat, retrying while the server is unavailable. If the
// request has a wait, call shortens its timeout to the time that is left before each retry. Such a
// request must therefore be a copy of the caller's.
func call[Request, Response any](ctx context.Context, c *Client, method unary[Request, Response],
	request Request) (Response, error) {
	wait := waitOf(request)
	var waitLeft time.Duration
	if wait != nil {
		waitLeft = cmp.Or(wait.GetTimeout().AsDuration(), defaultWait)
	}
	retries := retries{client: c}
	for {
		began := time.Now()
		response, err := checkedCall(ctx, c, method, request)
		if err == nil {
			return response, nil
		}
		if lasted := time.Since(began); waitLeft > 0 {
			if lasted > connectedAfter {
				retries.reset()
			}
			waitLeft -= lasted
			wait.Timeout = durationpb.New(max(waitLeft, time.Millisecond))
		}
		if err := retries.pauseAfter(ctx, err); err != nil {
			return response, err
		}
	}
}

// waitOf returns a request's wait, or nil if it has none.
func waitOf(request any) *ptyrpcv1.WaitCondition {
	if waiting, ok := request.(interface {
		GetWait() *ptyrpcv1.WaitCondition
	}); ok {
		return waiting.GetWait()
	}
	return nil
}

// awaitServer retries a Get of the session until the server answers. It goes before a call that is
// not safe to repeat.
func (c *Client) awaitServer(ctx context.Context, id string) error {
	_, err := call(ctx, c, c.stub.Get, &ptyrpcv1.GetRequest{Id: id})
	return err
}
