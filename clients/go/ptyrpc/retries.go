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
	// An attempt that lasted this long had reached the server.
	connectedAfter = time.Second
)

// retries paces one call's attempts. Its time runs from the first failure, not the call's start.
type retries struct {
	client   *Client
	pause    time.Duration
	giveUpAt time.Time
}

// reset notes that the server has been reached, so that the next failure begins a new outage.
func (r *retries) reset() { r.pause = 0 }

// pauseAfter returns nil when it is time for another attempt, and an error if there will be none.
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

// call makes a call that is safe to repeat. A repeated wait gets what is left of its timeout, so
// a request with a wait must be a copy of the caller's.
func call[Request, Response any](ctx context.Context, c *Client, method unary[Request, Response],
	request Request) (Response, error) {
	var wait *ptyrpcv1.WaitCondition
	var waitLeft time.Duration
	if waiting, ok := any(request).(interface {
		GetWait() *ptyrpcv1.WaitCondition
	}); ok && waiting.GetWait() != nil {
		wait = waiting.GetWait()
		waitLeft = cmp.Or(wait.GetTimeout().AsDuration(), defaultWait)
	}
	retries := retries{client: c}
	for {
		began := time.Now()
		response, err := method(ctx, request)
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

// reach waits out any outage with a harmless call, ahead of one that is not.
func (c *Client) awaitServer(ctx context.Context, id string) error {
	_, err := call(ctx, c, c.stub.Get, &ptyrpcv1.GetRequest{Id: id})
	return err
}
