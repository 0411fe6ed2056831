package ptyrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"strconv"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Watch yields a session's output events, and finally its exit. Nothing is repeated, even if the
// server restarts. Heartbeats are left out, and nothing is yielded after an error. The call starts
// when the iteration does, so FromNow counts from that moment. With Timed, each output event has its
// Time and Size, and resize events come in order with the output.
func (c *Client) Watch(ctx context.Context, request *ptyrpcv1.WatchRequest) iter.Seq2[*ptyrpcv1.WatchResponse, error] {
	request = copyOf(request)
	return func(yield func(*ptyrpcv1.WatchResponse, error) bool) {
		deliver := func(event *ptyrpcv1.WatchResponse) bool {
			ended := event.GetExit().GetSession()
			if !c.canHaveNotice(ended) {
				return yield(event, nil)
			}
			// Acknowledge only after the caller's loop body has run. If the process dies in that
			// body, the server still has the notice to deliver again.
			more := true
			if isNew := c.notices.markDelivered(ended.GetId()); isNew || !request.Notices {
				more = yield(event, nil)
			}
			c.flushAcknowledgements(ctx)
			return more
		}
		if err := c.follow(ctx, request, deliver); err != nil {
			yield(nil, err)
		}
	}
}

// Notices yields the exit notices of sessions that have NotifyOnExit: first those not yet
// delivered, then new ones. It continues until the caller leaves the loop or ctx ends. Nothing is
// yielded after an error.
func (c *Client) Notices(ctx context.Context) iter.Seq2[*ptyrpcv1.ExitEvent, error] {
	return c.exits(ctx, &ptyrpcv1.WatchRequest{Notices: true})
}

// NoticesWithLease is like [Client.Notices]. In addition, the server ends the owner's running
// sessions once the owner has had no notices stream for as long as lease, from 1 s to 7 days.
func (c *Client) NoticesWithLease(ctx context.Context, lease time.Duration) iter.Seq2[*ptyrpcv1.ExitEvent, error] {
	return c.exits(ctx, &ptyrpcv1.WatchRequest{Notices: true, Lease: durationpb.New(lease)})
}

// exits yields the exit events of a Watch.
func (c *Client) exits(ctx context.Context, request *ptyrpcv1.WatchRequest) iter.Seq2[*ptyrpcv1.ExitEvent, error] {
	return func(yield func(*ptyrpcv1.ExitEvent, error) bool) {
		for event, err := range c.Watch(ctx, request) {
			if (err != nil || event.GetExit() != nil) && !yield(event.GetExit(), err) {
				return
			}
		}
	}
}

// follow passes each event to deliver, and reconnects whenever the stream breaks. It returns after
// the last event, or when deliver returns false.
func (c *Client) follow(ctx context.Context, request *ptyrpcv1.WatchRequest, deliver func(*ptyrpcv1.WatchResponse) bool) error {
	if request.Notices {
		if err := c.pinNode(ctx, request); err != nil {
			return err
		}
	}
	w := watcher{retries: retries{client: c}, request: copyOf(request), delivered: request.Position}
	for {
		err := w.attempt(ctx, deliver)
		if err == nil {
			return nil
		}
		if errors.Is(err, io.EOF) {
			err = &Error{Code: codes.Unavailable, Message: "the stream ended early"}
		}
		if err := w.pauseAfter(ctx, err); err != nil {
			return err
		}
	}
}

// watcher tracks how much output a Watch has delivered, so that a new stream can resume there.
type watcher struct {
	retries
	request   *ptyrpcv1.WatchRequest
	delivered int64
	resizes   resizeFilter
}

// resizeFilter drops the resize events that a reopened stream repeats. A stream sends every resize
// at or after the position where it starts, ordered by position and then by time. Several can share
// both, so those that were delivered at the latest are counted.
type resizeFilter struct {
	position, time  int64
	delivered, seen int
}

// moveTo records that everything before this position and time has been delivered. It returns false
// if something later has been delivered too.
func (f *resizeFilter) moveTo(position, time int64) bool {
	order := cmp.Or(cmp.Compare(position, f.position), cmp.Compare(time, f.time))
	if order > 0 {
		*f = resizeFilter{position: position, time: time}
	}
	return order >= 0
}

func (f *resizeFilter) isNew(resize *ptyrpcv1.ResizeEvent) bool {
	if !f.moveTo(resize.Position, resize.Time.AsTime().UnixNano()) {
		return false
	}
	f.seen++
	isNew := f.seen > f.delivered
	f.delivered = max(f.delivered, f.seen)
	return isNew
}

// attempt opens one stream and delivers its events. It returns nil if the Watch is finished.
func (w *watcher) attempt(ctx context.Context, deliver func(*ptyrpcv1.WatchResponse) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The matching line may have begun before the stream broke. So an unfinished search restarts
	// from its original position, and advance drops the repeated output.
	if w.request.Pattern == "" && len(w.request.Literals) == 0 {
		w.request.Position = w.delivered
	}
	w.resizes.moveTo(w.delivered, 0)
	w.resizes.seen = 0
	if err := w.client.requireOfNode(ctx, w.request.Id, featuresOf(w.request)...); err != nil {
		return err
	}
	stream, err := w.client.stub.Watch(ctx, copyOf(w.request))
	if err != nil {
		return err
	}
	if header, _ := stream.Header(); header != nil { // Recv reports any error.
		w.reset()
		w.startedAt(header.Get("ptyrpc-position"))
	}
	for ctx.Err() == nil {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		isLast := event.GetExit() != nil && !w.request.Notices
		if w.advance(event) && (!deliver(event) || isLast) {
			return nil
		}
	}
	return contextError(ctx, nil)
}

// startedAt replaces FromNow with the start position in the server's header, so that a new stream
// does not skip output.
func (w *watcher) startedAt(header []string) {
	if !w.request.FromNow || len(header) == 0 {
		return
	}
	if position, err := strconv.ParseInt(header[0], 10, 64); err == nil {
		w.request.FromNow, w.request.Position, w.delivered = false, position, position
	}
}

// advance removes the already delivered part of an event, and reports whether anything is left.
func (w *watcher) advance(event *ptyrpcv1.WatchResponse) bool {
	from := w.delivered
	if output := event.GetOutput(); output != nil {
		end := output.Position + int64(len(output.Data))
		if end <= from {
			return false
		}
		repeated := max(from-output.Position, 0)
		output.Position, output.Data = output.Position+repeated, output.Data[repeated:]
		w.delivered = end
		return true
	}
	if gap := event.GetGap(); gap != nil {
		gap.Start, w.delivered = max(gap.Start, from), max(gap.End, from)
		return gap.End > from
	}
	if resize := event.GetResize(); resize != nil {
		return w.resizes.isNew(resize)
	}
	if event.GetMatch() != nil {
		w.request.Pattern, w.request.Literals = "", nil
		return true
	}
	return event.GetExit() != nil
}
