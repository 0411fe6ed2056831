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
	// Well over the 1,000 notices that a server keeps for one principal.
	maxRememberedIDs = 10_000
	// The longest that a result, already in hand, is held up for its acknowledgement.
	acknowledgeTimeout = 5 * time.Second
)

// ends knows which sessions' ends the caller has been told of, and which of those the server has
// yet to hear of.
type noticeTracker struct {
	mutex          sync.Mutex
	delivered      map[string]bool
	order          []string
	unacknowledged map[string]bool
}

// tell notes an end, whose acknowledgement is then owed, and reports whether it is news.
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

// Acknowledge discards these sessions' notices unseen.
func (c *Client) Acknowledge(ctx context.Context, ids ...string) error {
	byNode := map[string][]string{}
	for _, id := range ids {
		byNode[nodeOf(id)] = append(byNode[nodeOf(id)], id)
	}
	// Side by side, so that a node that is down does not use up the others' time.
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
		if _, err := call(ctx, c, c.stub.Acknowledge, &ptyrpcv1.AcknowledgeRequest{Ids: batch}); err != nil {
			return err
		}
		c.notices.markAcknowledged(batch)
	}
	return nil
}

// handOver acknowledges the ends among sessions that the caller is being given.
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

// settle sends the acknowledgements that are owed, even if ctx has ended, as a caller often
// cancels once it has what it waited for.
func (c *Client) flushAcknowledgements(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), acknowledgeTimeout)
	defer cancel()
	_ = c.Acknowledge(ctx, c.notices.unacknowledgedIDs()...) // What fails is kept for the next time.
}
