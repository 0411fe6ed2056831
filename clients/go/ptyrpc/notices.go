package ptyrpc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
)

const (
	idsPerCall = 1000
	// This is well over the 1,000 notices that a server keeps for one principal.
	maxRememberedIDs = 10_000
	// A result that has already arrived is delayed at most this long while its exit notice is
	// acknowledged.
	acknowledgeTimeout = 5 * time.Second
)

// noticeTracker records which sessions' exits have been delivered to the caller, and which of their
// exit notices have not yet been acknowledged to the server.
type noticeTracker struct {
	mutex          sync.Mutex
	delivered      map[string]bool
	order          []string
	unacknowledged map[string]bool
}

// markDelivered records that the caller has a session's exit, whose notice must now be
// acknowledged. It reports whether this is the first delivery of that exit.
func (t *noticeTracker) markDelivered(id string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.unacknowledged[id] = true
	if t.delivered[id] {
		return false
	}
	t.delivered[id], t.order = true, append(t.order, id)
	if len(t.order) > maxRememberedIDs {
		delete(t.delivered, t.order[0])
		delete(t.unacknowledged, t.order[0])
		t.order = t.order[1:]
	}
	return true
}

func (t *noticeTracker) unacknowledgedIDs() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Collect(maps.Keys(t.unacknowledged))
}

func (t *noticeTracker) markAcknowledged(ids []string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, id := range ids {
		delete(t.unacknowledged, id)
	}
}

// Acknowledge discards these sessions' exit notices without delivering them.
func (c *Client) Acknowledge(ctx context.Context, ids ...string) error {
	byNode := map[string][]string{}
	for _, id := range ids {
		byNode[nodeOf(id)] = append(byNode[nodeOf(id)], id)
	}
	// Call the nodes concurrently, so that one that is down does not use up the others' time.
	var nodes sync.WaitGroup
	failures := make([]error, len(byNode))
	for i, ids := range slices.Collect(maps.Values(byNode)) {
		nodes.Go(func() { failures[i] = c.acknowledgeOnNode(ctx, ids) })
	}
	nodes.Wait()
	return errors.Join(failures...)
}

func (c *Client) acknowledgeOnNode(ctx context.Context, ids []string) error {
	for batch := range slices.Chunk(ids, idsPerCall) {
		_, err := call(ctx, c, c.stub.Acknowledge, &ptyrpcv1.AcknowledgeRequest{Ids: batch})
		// An observer may not acknowledge, and has no notices. Trying again would not help.
		if err == nil || ReasonOf(err) == "ROLE_REQUIRED" {
			c.notices.markAcknowledged(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// acknowledgeExits acknowledges the exit notices of those sessions that have ended. A method calls
// it just before it returns the sessions to the caller.
func (c *Client) acknowledgeExits(ctx context.Context, sessions ...*ptyrpcv1.Session) {
	found := false
	for _, session := range sessions {
		if c.canHaveNotice(session) {
			c.notices.markDelivered(session.GetId())
			found = true
		}
	}
	if found {
		c.flushAcknowledgements(ctx)
	}
}

func (c *Client) canHaveNotice(session *ptyrpcv1.Session) bool {
	return session.GetExit() != nil && session.GetNotifyOnExit() && session.GetOwner() == c.Owner()
}

// flushAcknowledgements sends the outstanding acknowledgements. It does so even if ctx has ended,
// because a caller often cancels as soon as it has the result that it waited for.
func (c *Client) flushAcknowledgements(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), acknowledgeTimeout)
	defer cancel()
	// Any that fail are sent again next time.
	_ = c.Acknowledge(ctx, c.notices.unacknowledgedIDs()...)
}
